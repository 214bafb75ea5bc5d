libcore_la_SOURCES += \
	src/loop/meter/causes.c \
	src/loop/meter/figures.h \
	src/loop/meter/meter.c src/loop/meter/meter.h \
	src/loop/meter/read.c src/loop/meter/read.h \
	src/loop/meter/recorder.c src/loop/meter/recorder.h \
	src/loop/meter/stall.c src/loop/meter/stall.h

check_PROGRAMS += tests/unit/test_meter tests/unit/test_meter_exact
tests_unit_test_meter_LDADD = $(UNIT_LIBS)
tests_unit_test_meter_exact_LDADD = $(UNIT_LIBS)
