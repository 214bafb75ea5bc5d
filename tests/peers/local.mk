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

generators/node_modules: $(srcdir)/tests/peers/generators.json
	$(MKDIR_P) generators && cat $< >generators/package.json
	cd generators && npm install --no-audit --no-fund --ignore-scripts && touch node_modules

check-generators: all generators/node_modules
	$(call run_protocol_check,test_generators.py) -v

clean-local: generators-clean
generators-clean:
	rm -rf generators

.PHONY: check-node-framing check-clients check-tls check-generators generators-clean
