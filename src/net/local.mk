libcore_la_SOURCES += \
	src/net/address.c src/net/address.h \
	src/net/listener.c src/net/listener.h \
	src/net/net.c src/net/net.h \
	src/net/output.c src/net/output.h \
	src/net/read_batch.c \
	src/net/socket_calls.c src/net/socket_calls.h \
	src/net/stream.c src/net/stream.h \
	src/net/stream_receive.c \
	src/net/stream_send.c \
	src/net/tls.c src/net/tls.h
