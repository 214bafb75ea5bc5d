libcore_la_SOURCES += \
	src/net/listen_queue.c src/net/listen_queue.h \
	src/observe/system/cgroup.c src/observe/system/cgroup.h \
	src/observe/system/freezes.c src/observe/system/freezes.h \
	src/observe/system/system.c src/observe/system/system.h

check_PROGRAMS += tests/unit/test_cgroup
tests_unit_test_cgroup_LDADD = $(UNIT_LIBS)
check_PROGRAMS += tests/unit/test_system
tests_unit_test_system_LDADD = $(UNIT_LIBS)
