libserver_la_SOURCES += \
	src/daemon/config/command_line.c src/daemon/config/command_line.h \
	src/daemon/config/config.c src/daemon/config/config.h \
	src/daemon/config/config_file.c src/daemon/config/config_file.h \
	src/daemon/config/settings.c src/daemon/config/settings.h

check_PROGRAMS += tests/unit/test_config
tests_unit_test_config_LDADD = $(UNIT_LIBS)
