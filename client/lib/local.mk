noinst_LTLIBRARIES += client/lib/libclient.la
client_lib_libclient_la_SOURCES = \
	client/lib/buffer.c client/lib/buffer.h \
	client/lib/call.c client/lib/call.h \
	client/lib/compiling.c \
	client/lib/connection.c client/lib/connection.h \
	client/lib/control.c \
	client/lib/daemon.c \
	client/lib/dial.c client/lib/dial.h \
	client/lib/errors.c \
	client/lib/feed.c client/lib/feed.h \
	client/lib/host_array.c client/lib/host_array.h \
	client/lib/inspect.c \
	client/lib/launch.c client/lib/launch.h \
	client/lib/ledger.c client/lib/ledger.h \
	client/lib/lengths.h \
	client/lib/mappings.c client/lib/mappings.h \
	client/lib/memory_order.c client/lib/memory_order.h \
	client/lib/named.c \
	client/lib/names.c \
	client/lib/notifier.c client/lib/notifier.h \
	client/lib/operators.c \
	client/lib/overlap.c client/lib/overlap.h \
	client/lib/patience.c client/lib/patience.h \
	client/lib/places.c client/lib/places.h \
	client/lib/plans.c client/lib/plans.h \
	client/lib/reconnect.c \
	client/lib/reduce.c \
	client/lib/run.c client/lib/run.h \
	client/lib/sized.h \
	client/lib/staging.c client/lib/staging.h \
	client/lib/stream.c client/lib/stream.h \
	client/lib/submit.c \
	client/lib/ticket.c \
	client/lib/trim.c client/lib/trim.h \
	client/lib/usage.c \
	client/lib/wait.c
# The version script hides these functions, so a file may inline its own.
client_lib_libclient_la_CFLAGS = $(AM_CFLAGS) -fno-semantic-interposition
client_lib_libclient_la_LIBADD = proto/libproto.la

lib_LTLIBRARIES += lib/libkiln.la
lib_libkiln_la_SOURCES =
lib_libkiln_la_LIBADD = client/lib/libclient.la
lib_libkiln_la_LDFLAGS = -version-info 1:0:1 -Wl,--version-script=$(srcdir)/client/lib/libkiln.map
EXTRA_lib_libkiln_la_DEPENDENCIES = client/lib/libkiln.map

include_HEADERS = client/kiln.h
pkgconfigdir = $(libdir)/pkgconfig
nodist_pkgconfig_DATA = client/lib/kiln.pc

# Its paths start from its own folder, so that an installation can be moved.
client/lib/kiln.pc: client/lib/kiln.pc.in Makefile
	$(AM_V_GEN)$(MKDIR_P) client/lib && sed -e 's|@version[@]|$(VERSION)|' \
		-e "s|@includedir_from_libdir[@]|$$(realpath -ms --relative-to='$(libdir)' '$(includedir)')|" \
		$(srcdir)/client/lib/kiln.pc.in > $@

CLEANFILES += client/lib/kiln.pc
EXTRA_DIST += client/lib/kiln.pc.in client/lib/libkiln.map

library_tests = tests/unit/test_library tests/unit/test_library_copies tests/unit/test_library_sizes \
	tests/unit/test_library_process tests/unit/test_library_waits tests/unit/test_library_warm
check_PROGRAMS += $(library_tests)
TESTS += $(library_tests) tests/check-library-abi
EXTRA_DIST += tests/check-library-abi

library_fixture = tests/unit/library_fixture.c tests/unit/library_fixture.h
library_test_libs = client/lib/libclient.la $(CMOCKA_LIBS)
tests_unit_test_library_SOURCES = tests/unit/test_library.c $(library_fixture)
tests_unit_test_library_LDADD = $(library_test_libs)
tests_unit_test_library_LDFLAGS = -Wl,--wrap=malloc,--wrap=calloc
tests_unit_test_library_copies_SOURCES = tests/unit/test_library_copies.c $(library_fixture)
tests_unit_test_library_copies_LDADD = $(library_test_libs)
tests_unit_test_library_process_SOURCES = tests/unit/test_library_process.c $(library_fixture)
tests_unit_test_library_process_LDADD = $(library_test_libs)
tests_unit_test_library_process_LDFLAGS = -Wl,--wrap=connect
tests_unit_test_library_sizes_SOURCES = tests/unit/test_library_sizes.c $(library_fixture)
tests_unit_test_library_sizes_LDADD = $(library_test_libs)
tests_unit_test_library_waits_SOURCES = tests/unit/test_library_waits.c $(library_fixture)
tests_unit_test_library_waits_LDADD = $(library_test_libs)
tests_unit_test_library_waits_LDFLAGS = -Wl,--wrap=stream_spin_for_reply
tests_unit_test_library_warm_SOURCES = tests/unit/test_library_warm.c $(library_fixture)
tests_unit_test_library_warm_LDADD = $(library_test_libs)
