# The long forms of the reliability tests; docs/reliability.md describes them.
run_long_check = $(AM_TESTS_ENVIRONMENT) $(PYTEST) -sv $(srcdir)/tests/integration/$(1)

soak: all
	$(call run_long_check,long/test_soak.py)

check-overload: all
	$(call run_long_check,long/test_capacity.py)

check-faults: all
	export FAULT_SWEEP=all; $(call run_long_check,test_faults.py)

.PHONY: soak check-overload check-faults
