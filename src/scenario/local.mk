libserver_la_SOURCES += \
	src/scenario/alarms.c src/scenario/alarms.h \
	src/scenario/browser.c \
	src/scenario/examples.c src/scenario/examples.h \
	src/scenario/execute.c \
	src/scenario/javascript.c src/scenario/javascript.h \
	src/scenario/jobs.c \
	src/scenario/language.c src/scenario/language.h \
	src/scenario/link.c \
	src/scenario/live.c src/scenario/live.h \
	src/scenario/machine.h \
	src/scenario/model.h \
	src/scenario/node.c \
	src/scenario/node10.c \
	src/scenario/parse.c \
	src/scenario/program.h \
	src/scenario/promises.c \
	src/scenario/races.c src/scenario/races.h \
	src/scenario/record.c \
	src/scenario/run.c src/scenario/run.h \
	src/scenario/sockets.c \
	src/scenario/ticks.c \
	src/scenario/timers.c \
	src/scenario/transcript.c src/scenario/transcript.h

check_PROGRAMS += tests/unit/test_scenario_slow_machine
tests_unit_test_scenario_slow_machine_LDADD = $(UNIT_LIBS)

scenariosdir = $(pkgdatadir)/scenarios
# In the order of the tour.
scenarios_DATA = $(patsubst %,$(srcdir)/tests/ordering/cases/%.scn, \
	article2-tick-before-promise \
	article1-promise-executor \
	article1-async-await \
	article2-letters \
	article2-micro-and-macro \
	claim-promise-is-next-tick \
	tour-starved-timer \
	tour-immediates-share \
	article1-timeout-or-immediate \
	article1-exercise-1 \
	article1-exercise-2 \
	claim-four-ms-minimum \
	claim-levels \
	article1-three-events \
	claim-read-file-priority \
	article1-slow-read \
	article1-slow-read-forced \
	claim-poll-time-limit \
	claim-second-box \
	article1-exercise-3 \
	article2-five-timers \
	tour-immediates-batch \
	tour-await-hops \
	tour-browser-zero \
	tour-browser-clamp \
	tour-browser-frame \
	tour-unhandled-rejection \
	tour-inject-a-stall)

AM_CPPFLAGS += -DSCENARIOS_DIR='"$(scenariosdir)"'

nodist_libserver_la_SOURCES = src/scenario/examples_table.c
CLEANFILES += src/scenario/examples_table.c
EXTRA_DIST += src/scenario/embed-examples
src/scenario/examples_table.c: src/scenario/embed-examples src/scenario/local.mk $(scenarios_DATA)
	$(AM_V_GEN)$(MKDIR_P) $(@D) && \
		$(srcdir)/src/scenario/embed-examples $(scenarios_DATA) >$@.tmp && mv $@.tmp $@

# These compare with the real things, which `make check` does not need. Node 10 is conda-forge's
# nodejs=10.
ORDERING_SEED = 1
ORDERING_COUNT = 500
NODE10 = node10
compare_generated = node $(srcdir)/tests/ordering/compare.cjs \
	--runner './phasectl run --plain --model $(1)' --model $(1) \
	--generated $(ORDERING_COUNT) --seed $(ORDERING_SEED)
check-node: ORDERING_COUNT = 40
check-node: check-node-ordering
check-models: check-node-ordering check-node10-ordering check-browser-ordering
check-node-ordering: phasectl$(EXEEXT)
	$(call compare_generated,node)
check-node10-ordering: phasectl$(EXEEXT)
	NODE10='$(NODE10)' $(call compare_generated,node10)
check-browser-ordering: phasectl$(EXEEXT)
	$(call compare_generated,browser)
.PHONY: check-node check-models check-node-ordering check-node10-ordering check-browser-ordering
