libcore_la_SOURCES += \
	src/files/compress/body.c src/files/compress/body.h \
	src/files/compress/coder.c src/files/compress/coder.h \
	src/files/compress/compress.h \
	src/files/compress/gains.c \
	src/files/compress/input.c src/files/compress/input.h \
	src/files/compress/leases.c src/files/compress/leases.h \
	src/files/compress/queue.c src/files/compress/queue.h \
	src/files/compress/store.c src/files/compress/store.h \
	src/files/compress/work.c src/files/compress/work.h
