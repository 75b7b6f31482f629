# The parts that need no daemon, which the unit tests link too.
noinst_LTLIBRARIES += client/cli/libformats.la
client_cli_libformats_la_SOURCES = \
	client/cli/formats/array.c client/cli/formats/array.h \
	client/cli/formats/array_file.c client/cli/formats/array_file.h \
	client/cli/formats/foreign.c client/cli/formats/foreign.h \
	client/cli/formats/fortran.c client/cli/formats/fortran.h \
	client/cli/io.c client/cli/io.h \
	client/cli/formats/literal.c client/cli/formats/literal.h \
	client/cli/formats/npy.c client/cli/formats/npy.h \
	client/cli/formats/number.c client/cli/formats/number.h \
	client/cli/progress.c client/cli/progress.h \
	client/cli/report.c client/cli/report.h \
	client/cli/formats/safetensors.c client/cli/formats/safetensors.h
client_cli_libformats_la_LIBADD = $(JANSSON_LIBS) -lm

bin_PROGRAMS += bin/kiln
bin_kiln_SOURCES = \
	client/cli/bench/bench.c \
	client/cli/bench/calls/calls.c client/cli/bench/calls/calls.h \
	client/cli/bench/calls/chains.c \
	client/cli/bench/calls/commands.c \
	client/cli/bench/calls/crowd.c \
	client/cli/bench/calls/first_calls.c \
	client/cli/bench/calls/footprint.c \
	client/cli/bench/calls/histogram.h \
	client/cli/bench/calls/single.c \
	client/cli/bench/calls/sizes.c \
	client/cli/bench/calls/trial.c client/cli/bench/calls/trial.h \
	client/cli/bench/policy_file.c client/cli/bench/policy_file.h \
	client/cli/bench/results.c client/cli/bench/results.h \
	client/cli/bench/rig.c client/cli/bench/rig.h \
	client/cli/bench/scratch.c client/cli/bench/scratch.h \
	client/cli/bench/search.c client/cli/bench/search.h \
	client/cli/bench/trials.c client/cli/bench/trials.h \
	client/cli/bench/tune.c \
	client/cli/bench/workload.c client/cli/bench/workload.h \
	client/cli/call.c client/cli/call.h \
	client/cli/command.h \
	client/cli/compute.c \
	client/cli/connect.c \
	client/cli/contents.c client/cli/contents.h \
	client/cli/daemon.c \
	client/cli/doctor.c \
	client/cli/input.c client/cli/input.h \
	client/cli/json.c client/cli/json.h \
	client/cli/lengths.c client/cli/lengths.h \
	client/cli/main.c \
	client/cli/metrics.c \
	client/cli/named.c \
	client/cli/ops.c \
	client/cli/options.c \
	client/cli/output.c client/cli/output.h \
	client/cli/print.c client/cli/print.h \
	client/cli/sample.c client/cli/sample.h \
	client/cli/screen.c client/cli/screen.h \
	client/cli/atomic_file.c client/cli/atomic_file.h \
	client/cli/table.c client/cli/table.h \
	client/cli/formats/tensor_file.c client/cli/formats/tensor_file.h \
	client/cli/top.c
bin_kiln_LDADD = client/cli/libformats.la client/lib/libclient.la proto/libjson.la proto/libproto.la

cli_tests = tests/unit/test_cli_npy tests/unit/test_cli_values tests/unit/test_cli_fortran
check_PROGRAMS += $(cli_tests)
TESTS += $(cli_tests)
cli_test_libs = client/cli/libformats.la proto/libproto.la $(CMOCKA_LIBS)
tests_unit_test_cli_npy_LDADD = $(cli_test_libs)
tests_unit_test_cli_values_LDADD = $(cli_test_libs)
tests_unit_test_cli_fortran_LDADD = $(cli_test_libs)

check_PROGRAMS += tests/unit/test_tune_search
TESTS += tests/unit/test_tune_search
tests_unit_test_tune_search_SOURCES = tests/unit/test_tune_search.c client/cli/bench/search.c
tests_unit_test_tune_search_LDADD = $(CMOCKA_LIBS) -lm
