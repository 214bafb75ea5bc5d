libcore_la_SOURCES += \
	src/http/syntax/chunked.c src/http/syntax/chunked.h \
	src/http/syntax/codings.c src/http/syntax/codings.h \
	src/http/syntax/conditions.c src/http/syntax/conditions.h \
	src/http/syntax/head.c src/http/syntax/head.h \
	src/http/syntax/ranges.c src/http/syntax/ranges.h \
	src/http/syntax/syntax.c src/http/syntax/syntax.h
