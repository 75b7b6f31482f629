EXTRA_DIST += tests/make-bundle tests/requirements.txt tests/run-tests tests/e2e/pytest.ini \
	tests/e2e/run tests/e2e/support/boot-systemd \
	$(wildcard $(srcdir)/tests/e2e/*.py $(srcdir)/tests/e2e/*/*.py)

.PHONY: bundle check-e2e

# make check-e2e PYTEST_FLAGS='-n 4 -k reduce'
check-local: check-e2e
check-e2e: all
	KILN_BIN='$(abs_builddir)/bin' KILN_LIBRARY='$(abs_builddir)/lib/.libs/libkiln.so' \
		PYTHON='$(PYTHON)' $(srcdir)/tests/e2e/run $(PYTEST_FLAGS)

BUNDLE = $(abs_builddir)/kiln-bundle
bundle_programs = $(check_PROGRAMS) $(noinst_PROGRAMS)

bundle: all
	$(MAKE) $(AM_MAKEFLAGS) $(bundle_programs) all
	rm -rf '$(BUNDLE)'
	$(MAKE) $(AM_MAKEFLAGS) install DESTDIR='$(BUNDLE)' prefix= exec_prefix= bindir=/bin \
		libdir=/lib includedir=/include datarootdir=/share
	for program in $(bundle_programs); do \
		$(LIBTOOL) --quiet --mode=install install -D $$program '$(BUNDLE)'/$$program || exit; \
	done
	$(srcdir)/tests/make-bundle '$(srcdir)' '$(BUNDLE)' $(filter $(check_PROGRAMS),$(TESTS))

clean-local:
	rm -rf '$(BUNDLE)'
