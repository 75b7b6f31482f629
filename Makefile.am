ACLOCAL_AMFLAGS = -I m4

AM_CPPFLAGS = -D_GNU_SOURCE -iquote $(top_srcdir) -iquote $(top_builddir) -I$(top_srcdir)/client \
	$(UV_CFLAGS) $(PROTOBUF_C_CFLAGS) $(JANSSON_CFLAGS) $(SYSTEMD_CFLAGS) $(CMOCKA_CFLAGS)
AM_CFLAGS = -std=c11 -pthread -Wall -Wextra -Wconversion -Wshadow -ffp-contract=off

# The build tree mirrors an installation, and kilnd finds its workers relative to itself.
workerdir = $(bindir)/../libexec/kiln

bin_PROGRAMS =
worker_PROGRAMS =
noinst_PROGRAMS =
check_PROGRAMS =
lib_LTLIBRARIES =
noinst_LTLIBRARIES =
BUILT_SOURCES =
CLEANFILES =
EXTRA_DIST = .clang-format .clang-tidy mypy.ini ruff.toml \
	$(wildcard $(addprefix $(srcdir)/,README.md setup.sh docs/*.md docs/*.png examples/*.c examples/*.sh))
TESTS =

include proto/local.mk
include client/lib/local.mk
include client/cli/local.mk
include client/python/local.mk
include daemon/common/local.mk
include daemon/routines.mk
include daemon/ir/local.mk
include daemon/lang/local.mk
include daemon/plan/local.mk
include daemon/operators/local.mk
include daemon/kilnd/local.mk
include daemon/worker/local.mk
include daemon/cpu/local.mk
include daemon/cuda/local.mk
include debian/local.mk
include shell/local.mk
include systemd/local.mk
include wheel/local.mk
include tests/local.mk
include tests/frozen/local.mk
include tests/fuzz/local.mk
include tests/faulty/local.mk
include tests/driver/local.mk
include bench/local.mk
