libcore_la_SOURCES += \
	src/files/site/check.c \
	src/files/site/header_rules.c src/files/site/header_rules.h \
	src/files/site/media_types.c src/files/site/media_types.h \
	src/files/site/password_file.c src/files/site/password_file.h \
	src/files/site/path.c src/files/site/path.h \
	src/files/site/pattern.c src/files/site/pattern.h \
	src/files/site/redirects.c src/files/site/redirects.h \
	src/files/site/setup.c src/files/site/setup.h \
	src/files/site/site.c src/files/site/site.h \
	src/files/site/store.c src/files/site/store.h src/files/site/words.h

check_PROGRAMS += tests/unit/test_sites
tests_unit_test_sites_LDADD = $(UNIT_LIBS)
