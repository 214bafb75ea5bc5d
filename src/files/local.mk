libcore_la_SOURCES += \
	src/files/cache.c src/files/cache.h \
	src/files/descriptor.c src/files/descriptor.h \
	src/files/disk.c src/files/disk.h \
	src/files/disk_job.c src/files/disk_job.h \
	src/files/download.c src/files/download.h \
	src/files/entry.c src/files/entry.h \
	src/files/figures.c src/files/figures.h \
	src/files/files.c src/files/files.h \
	src/files/folder.c src/files/folder.h \
	src/files/listing.c src/files/listing.h \
	src/files/load.c src/files/load.h \
	src/files/lookup.c src/files/lookup.h \
	src/files/read_buffer.c src/files/read_buffer.h \
	src/files/respond.c src/files/respond.h \
	src/files/revalidate.c src/files/revalidate.h \
	src/files/route.c \
	src/files/snapshot.c src/files/snapshot.h \
	src/files/state.h

check_PROGRAMS += tests/unit/test_file_syntax
tests_unit_test_file_syntax_LDADD = $(UNIT_LIBS)
