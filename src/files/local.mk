libserver_la_SOURCES += \
	src/files/cache.c src/files/cache.h \
	src/files/codings.c src/files/codings.h \
	src/files/conditions.c src/files/conditions.h \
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
	src/files/media_types.c src/files/media_types.h \
	src/files/path.c src/files/path.h \
	src/files/ranges.c src/files/ranges.h \
	src/files/read_buffer.c src/files/read_buffer.h \
	src/files/respond.c src/files/respond.h \
	src/files/revalidate.c src/files/revalidate.h \
	src/files/route.c \
	src/files/site.h \
	src/files/site_fields.c \
	src/files/sites.c src/files/sites.h \
	src/files/snapshot.c src/files/snapshot.h \
	src/files/state.h \
	src/files/table.c src/files/table.h

check_PROGRAMS += tests/unit/test_file_syntax tests/unit/test_sites
tests_unit_test_file_syntax_LDADD = $(UNIT_LIBS)
tests_unit_test_sites_LDADD = $(UNIT_LIBS)
