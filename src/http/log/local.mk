libcore_la_SOURCES += \
	src/http/log/access_line.c src/http/log/access_line.h \
	src/http/log/access_log.c src/http/log/access_log.h \
	src/http/log/log_file.c src/http/log/log_file.h

check_PROGRAMS += tests/unit/test_access_line
tests_unit_test_access_line_LDADD = $(UNIT_LIBS)
