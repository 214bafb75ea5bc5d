libcore_la_SOURCES += \
	src/net/address.c src/net/address.h \
	src/net/cidr.c src/net/cidr.h \
	src/net/listener.c src/net/listener.h \
	src/net/net.c src/net/net.h \
	src/net/output.c src/net/output.h \
	src/net/proxy_header.c src/net/proxy_header.h \
	src/net/read_batch.c \
	src/net/socket_calls.c src/net/socket_calls.h \
	src/net/stream.c src/net/stream.h \
	src/net/stream_receive.c \
	src/net/stream_send.c \
	src/net/tcp.c src/net/tcp.h

check_PROGRAMS += tests/unit/test_proxy_header tests/unit/test_tcp
tests_unit_test_proxy_header_LDADD = $(UNIT_LIBS)
tests_unit_test_tcp_LDADD = $(UNIT_LIBS)

check_PROGRAMS += tests/unit/test_socket_calls
tests_unit_test_socket_calls_LDADD = $(UNIT_LIBS)
