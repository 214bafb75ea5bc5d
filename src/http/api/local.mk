libcore_la_SOURCES += \
	src/http/api/accept.c src/http/api/accept.h \
	src/http/api/exchange.c src/http/api/exchange.h \
	src/http/api/open.c src/http/api/open.h \
	src/http/api/request.c \
	src/http/api/response.c

pkginclude_HEADERS += src/include/phased/tls.h
