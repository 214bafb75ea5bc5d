libcore_la_SOURCES += \
	src/files/cache/cache.c src/files/cache/cache.h \
	src/files/cache/entry.c src/files/cache/entry.h \
	src/files/cache/folders.c src/files/cache/folders.h \
	src/files/cache/headers.c src/files/cache/headers.h \
	src/files/cache/lanes.c src/files/cache/lanes.h \
	src/files/cache/loads.c src/files/cache/loads.h \
	src/files/cache/readings.c src/files/cache/readings.h \
	src/files/cache/renewal.c src/files/cache/renewal.h \
	src/files/cache/revalidate.c src/files/cache/revalidate.h \
	src/files/cache/sealed.c src/files/cache/sealed.h
