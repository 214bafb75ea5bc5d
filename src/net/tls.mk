libcore_la_SOURCES += \
	src/net/proxy_header.c src/net/proxy_header.h \
	src/net/tls_context.c src/net/tls_context.h \
	src/net/tls_identity.c src/net/tls_identity.h \
	src/net/tls_memory.c src/net/tls_memory.h \
	src/net/tls_names.c src/net/tls_names.h \
	src/net/tls_tickets.c src/net/tls_tickets.h

check_PROGRAMS += tests/unit/test_proxy_header tests/unit/test_tls_tickets
tests_unit_test_proxy_header_LDADD = $(UNIT_LIBS)
tests_unit_test_tls_tickets_LDADD = $(UNIT_LIBS)
