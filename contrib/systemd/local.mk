# What makes phased a system service: units, user, config, log rotation and completion.
sysusersdir = $(prefix)/lib/sysusers.d
logrotatedir = $(sysconfdir)/logrotate.d
completiondir = $(datadir)/bash-completion/completions
pkgsysconfdir = $(sysconfdir)/phased

systemdsystemunit_DATA = contrib/systemd/phased.service
dist_systemdsystemunit_DATA = \
	contrib/systemd/phased.socket \
	contrib/systemd/phased-admin.socket \
	contrib/systemd/phased-https.socket
dist_sysusers_DATA = contrib/systemd/sysusers.d/phased.conf
dist_logrotate_DATA = contrib/systemd/logrotate.d/phased
dist_completion_DATA = contrib/systemd/completions/phased
bin_SCRIPTS = contrib/systemd/phased-install-cert

EXTRA_DIST += contrib/systemd/phased.service.in contrib/systemd/phased-install-cert.in
CLEANFILES += $(systemdsystemunit_DATA) $(bin_SCRIPTS)

fill_in_paths = sed -e 's|@bindir[@]|$(bindir)|g' -e 's|@sysconfdir[@]|$(sysconfdir)|g' \
	-e 's|@VERSION[@]|$(VERSION)|g'

contrib/systemd/%: contrib/systemd/%.in Makefile
	$(AM_V_GEN)$(MKDIR_P) $(@D) && $(fill_in_paths) $< >$@

# The operator's config is never replaced, and is only removed while it is unchanged.
installed_config = $(DESTDIR)$(pkgsysconfdir)/phased.conf
install-data-local:
	$(MKDIR_P) "$(DESTDIR)$(pkgsysconfdir)" "$(DESTDIR)$(completiondir)"
	test -e "$(installed_config)" || $(INSTALL_DATA) $(srcdir)/conf/phased.conf "$(installed_config)"
	ln -sf phased "$(DESTDIR)$(completiondir)/phasectl"

uninstall-local:
	if cmp -s $(srcdir)/conf/phased.conf "$(installed_config)"; then rm "$(installed_config)"; fi
	rm -f "$(DESTDIR)$(completiondir)/phasectl"
