libcore_la_SOURCES += \
	src/http/h2/memory.c src/http/h2/memory.h \
	src/http/h2/receive.c \
	src/http/h2/send.c \
	src/http/h2/session.c src/http/h2/session.h
