# libFuzzer targets. They need clang, so they compile the sources again, into fuzz/.
FUZZ_CC = clang
FUZZ_SECONDS = 600
FUZZ_TARGETS = $(patsubst fuzz_%.c,%,$(notdir $(wildcard $(srcdir)/tests/fuzz/fuzz_*.c)))

fuzz_flags = -std=gnu11 -pthread -O1 -gline-tables-only -fno-omit-frame-pointer -Wall -Wextra \
	$(WERROR_CFLAGS) -fsanitize=address,undefined -fno-sanitize-recover=all
fuzz_sources = $(filter %.c,$(libcore_la_SOURCES) $(libserver_la_SOURCES))
fuzz_programs = $(FUZZ_TARGETS:%=fuzz/%)

# Only the product's code guides the search.
fuzz/objects/src/%.o: fuzz_guidance = -fsanitize=fuzzer-no-link
fuzz/objects/%.o: %.c
	@$(MKDIR_P) $(@D)
	$(AM_V_CC)$(FUZZ_CC) $(DEFS) $(AM_CPPFLAGS) $(CPPFLAGS) $(fuzz_flags) $(fuzz_guidance) \
		-MMD -MP -c -o $@ $<
-include $(wildcard fuzz/objects/*/*/*.d fuzz/objects/*/*/*/*.d)

fuzz/libphased.a: $(fuzz_sources:%.c=fuzz/objects/%.o)
	$(AM_V_GEN)rm -f $@ && $(AR) cr $@ $^

fuzz/http1 fuzz/http2: fuzz/objects/tests/fuzz/exchange.o
fuzz/http1 fuzz/http2 fuzz/files: fuzz/objects/tests/fuzz/rig.o
fuzz/http1 fuzz/http2 fuzz/files fuzz/scenario: fuzz/objects/tests/fuzz/turn.o
fuzz_wraps = -Wl,--wrap=clock_gettime,--wrap=clock_nanosleep,--wrap=time

$(fuzz_programs): fuzz/%: fuzz/objects/tests/fuzz/fuzz_%.o fuzz/objects/tests/fuzz/fuzz.o \
		fuzz/libphased.a
	$(AM_V_CCLD)$(FUZZ_CC) $(fuzz_flags) -fsanitize=fuzzer -o $@ $(filter %.o,$^) \
		$(if $(filter %/turn.o,$^),$(fuzz_wraps)) fuzz/libphased.a \
		$(filter-out %.la,$(libserver_la_LIBADD) $(libcore_la_LIBADD))

.PHONY: fuzz fuzz-smoke fuzz-build fuzz-clean
fuzz-build: $(fuzz_programs)
fuzz: $(FUZZ_TARGETS:%=fuzz-run-%)
fuzz-smoke: $(FUZZ_TARGETS:%=fuzz-smoke-%)
fuzz-run-%: fuzz/%
	@$(srcdir)/tests/fuzz/run.sh $< $<.corpus -max_total_time=$(FUZZ_SECONDS)
fuzz-smoke-%: fuzz/%
	@rm -rf $<.smoke
	@$(srcdir)/tests/fuzz/run.sh $< $<.smoke -max_total_time=1 -seed=1

# Corpora and findings are worth keeping.
clean-local: fuzz-clean
fuzz-clean:
	rm -rf fuzz/objects fuzz/libphased.a $(fuzz_programs) fuzz/*.smoke fuzz/*.log
