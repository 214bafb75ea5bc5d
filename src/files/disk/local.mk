libcore_la_SOURCES += \
	src/files/disk/buffers.c src/files/disk/buffers.h \
	src/files/disk/calls.c src/files/disk/calls.h \
	src/files/disk/charset.c src/files/disk/charset.h \
	src/files/disk/context.c src/files/disk/context.h \
	src/files/disk/descriptors.c src/files/disk/descriptors.h \
	src/files/disk/lookup.c src/files/disk/lookup.h \
	src/files/disk/mounts.c src/files/disk/mounts.h \
	src/files/disk/name_set.c src/files/disk/name_set.h \
	src/files/disk/open.c src/files/disk/open.h \
	src/files/disk/pinned.c src/files/disk/pinned.h \
	src/files/disk/queues.c src/files/disk/queues.h \
	src/files/disk/reader.c src/files/disk/reader.h \
	src/files/disk/walk.c src/files/disk/walk.h
