libserver_la_SOURCES += src/scenario/live.h
