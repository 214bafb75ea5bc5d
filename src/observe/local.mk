include src/observe/history/local.mk
include src/observe/why/local.mk

pkginclude_HEADERS += src/include/phased/admin.h
libcore_la_SOURCES += \
	src/observe/admin.c src/observe/admin.h src/observe/admin_state.h \
	src/observe/guard.c src/observe/guard.h \
	src/observe/kept_stall.c \
	src/observe/observer.c src/observe/observer.h \
	src/observe/query.c src/observe/query.h \
	src/observe/recent_stalls.c src/observe/recent_stalls.h \
	src/observe/report_metrics.c \
	src/observe/report_outside.c \
	src/observe/report_process.c \
	src/observe/report_stats.c \
	src/observe/report_trace.c \
	src/observe/routes.c \
	src/observe/sampler.c src/observe/sampler.h \
	src/observe/window.c src/observe/window.h

check_PROGRAMS += tests/unit/test_observe
tests_unit_test_observe_LDADD = $(UNIT_LIBS)
