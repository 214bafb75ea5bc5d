libcore_la_SOURCES += \
	src/net/proxy_header.c src/net/proxy_header.h \
	src/net/tls_context.c src/net/tls_context.h
