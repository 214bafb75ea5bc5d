libcore_la_SOURCES += \
	src/loop/call.c \
	src/loop/hook.c \
	src/loop/immediate.c \
	src/loop/loop.c src/loop/loop.h \
	src/loop/poller.c \
	src/loop/pool.c \
	src/loop/task.h \
	src/loop/timer.c

check_PROGRAMS += tests/unit/test_loop tests/unit/test_timer_model
tests_unit_test_loop_LDADD = $(UNIT_LIBS)
tests_unit_test_timer_model_LDADD = $(UNIT_LIBS)
