# Options and settings come from the programs' own --help.
man_MANS = man/phased.8 man/phased.conf.5 man/phasectl.1 man/phased-install-cert.8
EXTRA_DIST += man/help.awk $(man_MANS:=.in)
CLEANFILES += $(man_MANS)

man/phased.conf.5: phased$(EXEEXT)
man/phasectl.1: phasectl$(EXEEXT)
man/%: man/%.in man/help.awk Makefile
	$(AM_V_GEN)$(MKDIR_P) $(@D) && $(fill_in_paths) $< | $(AWK) -f $(srcdir)/man/help.awk >$@.tmp \
		&& mv $@.tmp $@
