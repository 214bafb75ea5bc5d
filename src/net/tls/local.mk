libcore_la_SOURCES += \
	src/net/tls/context.c src/net/tls/context.h \
	src/net/tls/identity.c src/net/tls/identity.h \
	src/net/tls/names.c src/net/tls/names.h \
	src/net/tls/pem.c src/net/tls/pem.h \
	src/net/tls/tickets.c src/net/tls/tickets.h \
	src/net/tls/tls.c src/net/tls/tls.h

check_PROGRAMS += tests/unit/test_tls_tickets
tests_unit_test_tls_tickets_LDADD = $(UNIT_LIBS)
