libserver_la_SOURCES += src/files/files.h src/files/sites.h
