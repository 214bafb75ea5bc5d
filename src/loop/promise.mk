libcore_la_SOURCES += src/loop/promise.c src/loop/promise.h
