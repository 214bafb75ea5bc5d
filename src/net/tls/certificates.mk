libcore_la_SOURCES += src/net/tls/pem.c src/net/tls/pem.h
