bin_PROGRAMS += phasectl
phasectl_SOURCES = src/ctl/main.c
phasectl_LDADD = libctl.la $(LDADD)

# All but main, so that tests can link it.
noinst_LTLIBRARIES += libctl.la
libctl_la_SOURCES = \
	src/ctl/client.c \
	src/ctl/ctl.h \
	src/ctl/message.c

# Watching a daemon.

# Running scenarios.

# Controlling a daemon.
