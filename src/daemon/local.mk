bin_PROGRAMS += phased
phased_SOURCES = src/daemon/main.c src/daemon/allocator.c src/daemon/allocator.h
phased_LDADD = $(LDADD) $(JEMALLOC_LIBS)
# Keeps the names of functions where strip leaves them, for the stacks of stalls.
phased_LINK = NM="$(NM)" OBJCOPY="$(OBJCOPY)" $(srcdir)/src/observe/stacks/keep-names $@ $(LINK)

libserver_la_SOURCES += \
	src/daemon/apply.c \
	src/daemon/capacity.c src/daemon/capacity.h \
	src/daemon/certificates.c \
	src/daemon/daemon.c src/daemon/daemon.h \
	src/daemon/generation.c src/daemon/generation.h \
	src/daemon/health.c \
	src/daemon/logger.c src/daemon/logger.h \
	src/daemon/metrics.c \
	src/daemon/notify.c src/daemon/notify.h \
	src/daemon/reload.c \
	src/daemon/reload_signal.h \
	src/daemon/sockets.c src/daemon/sockets.h \
	src/daemon/stop.c \
	src/daemon/user.c src/daemon/user.h \
	src/daemon/welcome.c src/daemon/welcome.h \
	src/daemon/workers.c src/daemon/workers.h

# The assembler reads the page, so the compiler's dependency files do not name it.
src/daemon/welcome.lo: conf/welcome.html
AM_CPPFLAGS += -DWELCOME_PAGE='"$(srcdir)/conf/welcome.html"'
EXTRA_DIST += conf/welcome.html conf/phased.conf
