noinst_LTLIBRARIES += daemon/operators/liboperators.la
# Link daemon/plan/libplan.la and proto/libproto.la after it.
daemon_operators_liboperators_la_SOURCES = \
	daemon/operators/arguments.c daemon/operators/arguments.h \
	daemon/operators/functions.c daemon/operators/functions.h \
	daemon/operators/operator.h \
	daemon/operators/parameters.h \
	daemon/operators/resolve.c daemon/operators/resolve.h \
	daemon/operators/shapes.c daemon/operators/shapes.h \
	daemon/operators/table.c daemon/operators/table.h

check_PROGRAMS += tests/unit/test_operators
TESTS += tests/unit/test_operators
tests_unit_test_operators_SOURCES = tests/unit/test_operators.c $(lang_rig)
tests_unit_test_operators_LDADD = daemon/operators/liboperators.la $(lang_test_libraries)

# docs/operators.md, Python's kiln.ops and the names that Bash completes follow the table.
EXTRA_DIST += daemon/operators/make_listings.py tests/check-operator-listings
TESTS += tests/check-operator-listings
.PHONY: operator-listings
operator-listings: all
	python3 $(srcdir)/daemon/operators/make_listings.py bin $(srcdir)

# The families
daemon_operators_liboperators_la_SOURCES += daemon/operators/elementwise.c \
	daemon/operators/losses.c daemon/operators/movement.c daemon/operators/normalising.c
daemon_operators_liboperators_la_SOURCES += daemon/operators/products.c
daemon_operators_liboperators_la_SOURCES += daemon/operators/selection.c
daemon_operators_liboperators_la_SOURCES += daemon/operators/windows.c
daemon_operators_liboperators_la_SOURCES += daemon/operators/attention.c
