libctl_la_SOURCES += \
	src/ctl/run.c src/ctl/run.h \
	src/ctl/run_explain.c \
	src/ctl/run_live.c \
	src/ctl/run_outcomes.c \
	src/ctl/run_tally.c
