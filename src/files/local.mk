include src/files/disk/local.mk
include src/files/cache/local.mk
include src/files/access/local.mk
include src/files/pages/local.mk

libcore_la_SOURCES += \
	src/files/download.c src/files/download.h \
	src/files/etags.c src/files/etags.h \
	src/files/files.c src/files/files.h \
	src/files/forms.c src/files/forms.h \
	src/files/multipart.c src/files/multipart.h \
	src/files/public.c \
	src/files/respond.c src/files/respond.h \
	src/files/route.c \
	src/files/state.h

check_PROGRAMS += tests/unit/test_file_syntax
tests_unit_test_file_syntax_LDADD = $(UNIT_LIBS)

check_PROGRAMS += tests/unit/test_serve_files
tests_unit_test_serve_files_LDADD = $(UNIT_LIBS)

pkginclude_HEADERS += src/include/phased/files.h
