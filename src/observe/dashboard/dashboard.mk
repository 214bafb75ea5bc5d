dashboard_assets = \
	src/observe/dashboard/index.html

libcore_la_SOURCES += src/observe/dashboard/dashboard.c src/observe/dashboard/dashboard.h
EXTRA_DIST += $(dashboard_assets)

# The assembler reads the assets, so the compiler's dependency files do not name them.
src/observe/dashboard/dashboard.lo: $(dashboard_assets)
AM_CPPFLAGS += -DDASHBOARD_DIR='"$(srcdir)/src/observe/dashboard"'
