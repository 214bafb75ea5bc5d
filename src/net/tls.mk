libcore_la_SOURCES += \
	src/net/proxy_header.c src/net/proxy_header.h \
	src/net/tls_context.c src/net/tls_context.h \
	src/net/tls_identity.c src/net/tls_identity.h \
	src/net/tls_names.c src/net/tls_names.h \
	src/net/tls_tickets.c src/net/tls_tickets.h
