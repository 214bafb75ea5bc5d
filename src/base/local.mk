libcore_la_SOURCES += \
	src/base/block_cache.c src/base/block_cache.h \
	src/base/buffer.c src/base/buffer.h \
	src/base/clock.h \
	src/base/list.h \
	src/base/log.c src/base/log.h \
	src/base/ref.h \
	src/base/span.h
