libcore_la_SOURCES += \
	src/observe/system/cgroup.c src/observe/system/cgroup.h

check_PROGRAMS += tests/unit/test_cgroup
tests_unit_test_cgroup_LDADD = $(UNIT_LIBS)
