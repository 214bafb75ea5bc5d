include src/http/api/local.mk

libcore_la_SOURCES += \
	src/http/clients.c src/http/clients.h \
	src/http/connection.c src/http/connection.h \
	src/http/fairness.c \
	src/http/figures.c \
	src/http/http1.c src/http/http1.h \
	src/http/request.c src/http/request.h \
	src/http/review.c \
	src/http/server.c src/http/server.h \
	src/http/slow.c src/http/slow.h \
	src/http/timing.c \
	src/http/syntax/forwarded.c src/http/syntax/forwarded.h

check_PROGRAMS += tests/unit/test_http_syntax
tests_unit_test_http_syntax_LDADD = $(UNIT_LIBS)

check_PROGRAMS += tests/unit/test_http_api
tests_unit_test_http_api_LDADD = $(UNIT_LIBS)

check_PROGRAMS += tests/unit/test_forwarded
tests_unit_test_forwarded_LDADD = $(UNIT_LIBS)
