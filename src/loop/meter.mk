libcore_la_SOURCES += \
	src/loop/figures.h \
	src/loop/meter.c src/loop/meter.h \
	src/loop/meter_read.c src/loop/meter_read.h \
	src/loop/meter_recorder.c src/loop/meter_recorder.h \
	src/loop/meter_stall.c src/loop/meter_stall.h

check_PROGRAMS += tests/unit/test_meter tests/unit/test_meter_groups
tests_unit_test_meter_LDADD = $(UNIT_LIBS)
tests_unit_test_meter_groups_LDADD = $(UNIT_LIBS)
