libcore_la_SOURCES += \
	src/files/pages/folder_scan.c src/files/pages/folder_scan.h \
	src/files/pages/listing.c src/files/pages/listing.h \
	src/files/pages/listing_text.c src/files/pages/listing_text.h \
	src/files/pages/sorting.c src/files/pages/sorting.h
