# Checks against other programs. They are slow, or need packages that `make check` does not.
run_protocol_check = $(AM_TESTS_ENVIRONMENT) $(PYTEST) $(srcdir)/tests/integration/$(1)

check-node: check-node-framing
check-node-framing: all
	$(call run_protocol_check,check_framing.py) -s

check-clients: all
	$(call run_protocol_check,check_clients.py)

check-tls: all
	$(call run_protocol_check,check_testssl.py) -s

.PHONY: check-node-framing check-clients check-tls
