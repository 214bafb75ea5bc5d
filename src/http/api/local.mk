libcore_la_SOURCES += src/http/api/public.c
