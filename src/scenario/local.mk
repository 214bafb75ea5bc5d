libserver_la_SOURCES += \
	src/scenario/examples.h \
	src/scenario/execute.c \
	src/scenario/jobs.c \
	src/scenario/link.c \
	src/scenario/live.c src/scenario/live.h \
	src/scenario/machine.h \
	src/scenario/parse.c \
	src/scenario/program.h \
	src/scenario/promises.c \
	src/scenario/run.c src/scenario/run.h \
	src/scenario/sockets.c \
	src/scenario/timers.c \
	src/scenario/transcript.c src/scenario/transcript.h

scenariosdir = $(pkgdatadir)/scenarios
scenarios_DATA = $(sort $(wildcard $(srcdir)/tests/ordering/cases/article*.scn \
	$(srcdir)/tests/ordering/cases/claim*.scn))

AM_CPPFLAGS += -DSCENARIOS_DIR='"$(scenariosdir)"'

nodist_libserver_la_SOURCES = src/scenario/examples_table.c
CLEANFILES += src/scenario/examples_table.c
EXTRA_DIST += src/scenario/embed-examples
src/scenario/examples_table.c: src/scenario/embed-examples $(scenarios_DATA)
	$(AM_V_GEN)$(MKDIR_P) $(@D) && \
		$(srcdir)/src/scenario/embed-examples $(scenarios_DATA) >$@.tmp && mv $@.tmp $@

# Compares with real Node, which `make check` does not need.
ORDERING_SEED = 1
ORDERING_COUNT = 40
check-node: check-node-ordering
check-node-ordering: phasectl$(EXEEXT)
	node $(srcdir)/tests/ordering/compare.cjs --runner './phasectl run' \
		--generated $(ORDERING_COUNT) --seed $(ORDERING_SEED)
.PHONY: check-node check-node-ordering
