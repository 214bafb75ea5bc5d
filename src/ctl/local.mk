bin_PROGRAMS += phasectl
phasectl_SOURCES = src/ctl/main.c
phasectl_LDADD = libctl.la $(LDADD)

# All but main.
noinst_LTLIBRARIES += libctl.la
libctl_la_SOURCES = \
	src/ctl/client.c \
	src/ctl/ctl.h \
	src/ctl/message.c

# Watching a daemon.
libctl_la_SOURCES += \
	src/ctl/display.c src/ctl/display.h \
	src/ctl/display_why.c \
	src/ctl/show.c \
	src/ctl/table.c src/ctl/table.h \
	src/ctl/terminal.c src/ctl/terminal.h \
	src/ctl/top.c \
	src/ctl/watch.c src/ctl/watch.h

# Running scenarios.
include src/ctl/run.mk

# Controlling a daemon.
libctl_la_SOURCES += src/ctl/reload.c src/ctl/reload.h
