libcore_la_SOURCES += \
	src/files/site/headers.c \
	src/files/site/media_types.c src/files/site/media_types.h \
	src/files/site/path.c src/files/site/path.h \
	src/files/site/rules.h \
	src/files/site/sites.c src/files/site/sites.h

check_PROGRAMS += tests/unit/test_sites
tests_unit_test_sites_LDADD = $(UNIT_LIBS)
