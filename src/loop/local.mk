libcore_la_SOURCES += \
	src/loop/call.c \
	src/loop/hook.c \
	src/loop/immediate.c \
	src/loop/loop.c src/loop/loop.h \
	src/loop/poller.c \
	src/loop/pool.c \
	src/loop/task.h \
	src/loop/timer.c
