libcore_la_SOURCES += src/loop/figures.h src/loop/meter.c src/loop/meter.h
