# Built only on request, in the tree that tests/fuzz/run configures.
fuzzers = tests/fuzz/fuzz_program tests/fuzz/fuzz_files tests/fuzz/fuzz_worker tests/fuzz/fuzz_kilnd
# Where a kilnd in tests/fuzz looks for its worker.
stand_in_worker = tests/libexec/kiln/kiln-worker-cpu
EXTRA_PROGRAMS = $(fuzzers) $(stand_in_worker)
CLEANFILES += $(fuzzers) $(stand_in_worker)
EXTRA_DIST += tests/fuzz/run tests/fuzz/seeds.py

tests_fuzz_fuzz_program_SOURCES = tests/fuzz/fuzz_program.c tests/fuzz/fuzz.h $(lang_rig)
tests_fuzz_fuzz_program_LDADD = daemon/operators/liboperators.la $(lang_test_libraries)
tests_fuzz_fuzz_program_LDFLAGS = -fsanitize=fuzzer

tests_fuzz_fuzz_files_SOURCES = tests/fuzz/fuzz_files.c client/cli/input.c
tests_fuzz_fuzz_files_LDADD = client/lib/names.lo $(cli_test_libs)
tests_fuzz_fuzz_files_LDFLAGS = -fsanitize=fuzzer

fuzz_backend = tests/fuzz/backend.c tests/fuzz/backend.h $(lang_rig)
fuzz_script = tests/fuzz/script.c tests/fuzz/script.h

tests_fuzz_fuzz_worker_SOURCES = tests/fuzz/fuzz_worker.c $(fuzz_script) $(fuzz_backend)
tests_fuzz_fuzz_worker_LDADD = $(tests_unit_test_worker_LDADD)
tests_fuzz_fuzz_worker_LDFLAGS = -fsanitize=fuzzer

tests_fuzz_fuzz_kilnd_SOURCES = tests/fuzz/fuzz_kilnd.c $(fuzz_script) $(bin_kilnd_SOURCES)
tests_fuzz_fuzz_kilnd_CPPFLAGS = $(AM_CPPFLAGS) -Dmain=kilnd_main
tests_fuzz_fuzz_kilnd_LDADD = $(bin_kilnd_LDADD) $(CMOCKA_LIBS)
tests_fuzz_fuzz_kilnd_LDFLAGS = -fsanitize=fuzzer
EXTRA_tests_fuzz_fuzz_kilnd_DEPENDENCIES = $(stand_in_worker)

tests_libexec_kiln_kiln_worker_cpu_SOURCES = tests/fuzz/stand_in_worker.c $(fuzz_backend)
tests_libexec_kiln_kiln_worker_cpu_LDADD = $(tests_unit_test_worker_LDADD)
