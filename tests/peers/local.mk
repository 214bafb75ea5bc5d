# Checks against other programs. They are slow, or need packages that `make check` does not.
run_protocol_check = $(AM_TESTS_ENVIRONMENT) PYTHONPATH='$(abs_srcdir)/tests/integration' \
	$(PYTEST) $(srcdir)/tests/peers/$(1)

check-node: check-node-framing
check-node-framing: all
	$(call run_protocol_check,test_framing.py) -s

check-clients: all
	$(call run_protocol_check,test_clients.py)

check-tls: all
	$(call run_protocol_check,test_testssl.py) -s

.PHONY: check-node-framing check-clients check-tls
