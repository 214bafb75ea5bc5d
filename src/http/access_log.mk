libcore_la_SOURCES += \
	src/http/access_line.c src/http/access_line.h \
	src/http/access_log.c src/http/access_log.h

check_PROGRAMS += tests/unit/test_access_line
tests_unit_test_access_line_LDADD = $(UNIT_LIBS)
