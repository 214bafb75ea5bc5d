libcore_la_SOURCES += \
	src/observe/why/answer.c src/observe/why/answer.h \
	src/observe/why/blame.c src/observe/why/blame.h \
	src/observe/why/explain.c src/observe/why/explain.h \
	src/observe/why/incident.c src/observe/why/incident.h

check_PROGRAMS += tests/unit/test_why
tests_unit_test_why_LDADD = $(UNIT_LIBS)

EXTRA_DIST += contrib/bench/why.c
CLEANFILES += bench-why-program

# How long the history takes to answer, with seven busy days in it.
bench-why: all
	$(COMPILE) -c -o bench-why-program.o $(srcdir)/contrib/bench/why.c
	$(LINK) -o bench-why-program bench-why-program.o libcore.la
	for workers in 1 64; do folder=$$(mktemp -d); ./bench-why-program $$workers $$folder && \
		PHASED_BUILD='$(abs_builddir)' $(srcdir)/tests/time-history $$workers $$folder; \
		status=$$?; rm -r $$folder; test $$status = 0 || exit; done

# Every cause in other sizes, pairs of causes, and ten minutes of ordinary load.
check-why: all
	$(call run_long_check,long/test_why_variations.py)

.PHONY: bench-why check-why
