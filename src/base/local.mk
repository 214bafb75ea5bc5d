libcore_la_SOURCES += \
	src/base/bounds.h \
	src/base/buffer.c src/base/buffer.h \
	src/base/clock.h \
	src/base/embed.h \
	src/base/encoding.h \
	src/base/format.c src/base/format.h \
	src/base/heap.c src/base/heap.h \
	src/base/list.h \
	src/base/log.c src/base/log.h \
	src/base/outbox.c src/base/outbox.h \
	src/base/period.c src/base/period.h \
	src/base/ref.h \
	src/base/scan.h \
	src/base/span.h \
	src/base/table.c src/base/table.h \
	src/base/thread.c src/base/thread.h \
	src/base/units.c src/base/units.h \
	src/base/whole_file.c src/base/whole_file.h

check_PROGRAMS += tests/unit/test_period
tests_unit_test_period_LDADD = $(UNIT_LIBS)
