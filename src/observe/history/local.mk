libcore_la_SOURCES += \
	src/observe/history/chart.c src/observe/history/chart.h \
	src/observe/history/coverage.c src/observe/history/coverage.h \
	src/observe/history/database.c src/observe/history/database.h \
	src/observe/history/database_file.c \
	src/observe/history/details.c src/observe/history/details.h \
	src/observe/history/history.c src/observe/history/history.h \
	src/observe/history/prune.c \
	src/observe/history/question.h \
	src/observe/history/rollup.c src/observe/history/rollup.h \
	src/observe/history/sample.c src/observe/history/sample.h \
	src/observe/history/samples.c src/observe/history/samples.h \
	src/observe/history/schema.c \
	src/observe/history/stall_rows.c src/observe/history/stall_rows.h \
	src/observe/history/varint.h

check_PROGRAMS += tests/unit/test_history
tests_unit_test_history_LDADD = $(UNIT_LIBS)
