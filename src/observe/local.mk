pkginclude_HEADERS += src/include/phased/admin.h
libcore_la_SOURCES += src/observe/admin.h
