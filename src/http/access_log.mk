libcore_la_SOURCES += \
	src/http/access_line.c src/http/access_line.h \
	src/http/access_log.c src/http/access_log.h
