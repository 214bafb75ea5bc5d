libcore_la_SOURCES += \
	src/observe/stacks/probe.c \
	src/observe/stacks/sampling.h \
	src/observe/stacks/sleeping.c \
	src/observe/stacks/stacks.c src/observe/stacks/stacks.h \
	src/observe/stacks/symbols.c src/observe/stacks/symbols.h

EXTRA_DIST += src/observe/stacks/keep-names

check_PROGRAMS += tests/unit/test_stacks
tests_unit_test_stacks_LDADD = $(UNIT_LIBS)
