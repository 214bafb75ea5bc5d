libcore_la_SOURCES += \
	src/files/access/gate.c src/files/access/gate.h \
	src/files/access/users.c src/files/access/users.h
