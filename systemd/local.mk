# Under the prefix: systemd looks in both /usr/lib and /usr/local/lib.
systemdunitdir = $(prefix)/lib/systemd/system
sysusersdir = $(prefix)/lib/sysusers.d

dist_systemdunit_DATA = systemd/kiln.socket systemd/kiln-driver.service systemd/kiln-mps.service \
	systemd/kiln-mps-end.socket systemd/kiln-mps-end@.service
nodist_systemdunit_DATA = systemd/kiln.service
dist_sysusers_DATA = systemd/kiln.conf
dist_pkgdata_DATA = systemd/mps.conf
dist_doc_DATA = docs/operating.md docs/daemon.md docs/gpus.md
EXTRA_DIST += systemd/kiln.service.in systemd/kilnd.env
CLEANFILES += systemd/kiln.service

systemd/kiln.service: systemd/kiln.service.in Makefile
	$(AM_V_GEN)$(MKDIR_P) systemd && sed -e 's|@bindir[@]|$(bindir)|' -e 's|@docdir[@]|$(docdir)|' \
		-e 's|@sysconfdir[@]|$(sysconfdir)|' $(srcdir)/systemd/kiln.service.in > $@

# The administrator's own settings outlast an upgrade, and an uninstall.
settings = $(DESTDIR)$(sysconfdir)/kiln/kilnd.env
install-data-local:
	test -e '$(settings)' || $(INSTALL_DATA) -D $(srcdir)/systemd/kilnd.env '$(settings)'
uninstall-local:
	if cmp -s $(srcdir)/systemd/kilnd.env '$(settings)'; then rm '$(settings)'; fi
