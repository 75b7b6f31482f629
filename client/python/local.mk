# pip builds and installs the package.
EXTRA_DIST += client/python/pyproject.toml client/python/kiln/py.typed \
	client/python/kiln/numpy/_types.pyi \
	$(wildcard $(srcdir)/client/python/kiln/*.py $(srcdir)/client/python/kiln/numpy/*.py \
		$(srcdir)/examples/*.py)
