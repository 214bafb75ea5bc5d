libcore_la_SOURCES += \
	src/loop/call.c \
	src/loop/hook.c \
	src/loop/immediate.c \
	src/loop/loop.c src/loop/loop.h \
	src/loop/poller.c \
	src/loop/pool.c \
	src/loop/promise.c src/loop/promise.h \
	src/loop/read_file.c src/loop/read_file.h \
	src/loop/resolve.c \
	src/loop/task.h \
	src/loop/timer.c \
	src/loop/watch.c \
	src/loop/work.c src/loop/work.h

check_PROGRAMS += tests/unit/test_loop tests/unit/test_timer_model
tests_unit_test_loop_LDADD = $(UNIT_LIBS)
tests_unit_test_timer_model_LDADD = $(UNIT_LIBS)

check_PROGRAMS += tests/unit/test_promise tests/unit/test_read_file
tests_unit_test_promise_LDADD = $(UNIT_LIBS)
tests_unit_test_read_file_LDADD = $(UNIT_LIBS)

check_PROGRAMS += tests/unit/test_loop_start
tests_unit_test_loop_start_LDADD = $(UNIT_LIBS)

check_PROGRAMS += tests/unit/test_watch tests/unit/test_work
tests_unit_test_watch_LDADD = $(UNIT_LIBS)
tests_unit_test_work_LDADD = $(UNIT_LIBS)

