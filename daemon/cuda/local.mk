in_sources = $(sort $(patsubst $(srcdir)/%,%,$(wildcard $(addprefix $(srcdir)/,$(1)))))
kernel_files = $(call in_sources,kernels/*/*.cuh kernels/*/*.h)
policy_files = $(call in_sources,kernels/policies/*.json)
EXTRA_DIST += kernels/embed $(kernel_files) $(policy_files)
EXTRA_DIST += tests/check-codegen-layers
TESTS += tests/check-codegen-layers

if HAVE_CUDA
CLEANFILES += daemon/cuda/embedded.c
daemon/cuda/embedded.c: kernels/embed $(kernel_files) $(policy_files)
	$(AM_V_GEN){ echo '#include "daemon/cuda/codegen/embedded.h"' && \
		$(srcdir)/kernels/embed $(srcdir) embedded_headers $(kernel_files) && \
		$(srcdir)/kernels/embed $(srcdir) embedded_policies $(policy_files); \
	} > $@.new && mv $@.new $@

AM_CPPFLAGS += $(CUDA_CFLAGS) $(NETTLE_CFLAGS)

# All that needs no driver, so that it is tested where there is no GPU.
noinst_LTLIBRARIES += daemon/cuda/libcodegen.la
daemon_cuda_libcodegen_la_SOURCES = \
	daemon/cuda/chunk.c daemon/cuda/chunk.h \
	daemon/cuda/codegen/bytecode.h \
	daemon/cuda/codegen/coder.c daemon/cuda/codegen/coder.h \
	daemon/cuda/codegen/call_layout.c daemon/cuda/codegen/call_layout.h \
	daemon/cuda/codegen/compiler.c daemon/cuda/codegen/compiler.h \
	daemon/cuda/codegen/contiguous.c daemon/cuda/codegen/contiguous.h \
	daemon/cuda/codegen/cubin_store.c daemon/cuda/codegen/cubin_store.h \
	daemon/cuda/codegen/embedded.h \
	daemon/cuda/codegen/geometry.c daemon/cuda/codegen/geometry.h \
	daemon/cuda/codegen/nvidia.c daemon/cuda/codegen/nvidia.h \
	daemon/cuda/codegen/opcodes.c daemon/cuda/codegen/opcodes.h \
	daemon/cuda/codegen/pairs.c daemon/cuda/codegen/pairs.h \
	daemon/cuda/codegen/patterns.c daemon/cuda/codegen/patterns.h \
	daemon/cuda/codegen/planes.c daemon/cuda/codegen/planes.h \
	daemon/cuda/codegen/policy.c daemon/cuda/codegen/policy.h \
	daemon/cuda/codegen/print.c daemon/cuda/codegen/print.h \
	daemon/cuda/codegen/rows.c daemon/cuda/codegen/rows.h daemon/cuda/codegen/rows_source.c \
	daemon/cuda/codegen/runs.c daemon/cuda/codegen/runs.h \
	daemon/cuda/codegen/runs_call.c daemon/cuda/codegen/runs_source.c \
	daemon/cuda/codegen/scatter.c daemon/cuda/codegen/scatter.h \
	daemon/cuda/codegen/script.c daemon/cuda/codegen/script.h \
	daemon/cuda/codegen/segments.c daemon/cuda/codegen/segments.h \
	daemon/cuda/codegen/select.c daemon/cuda/codegen/select.h \
	daemon/cuda/codegen/skeletons.c daemon/cuda/codegen/skeletons.h \
	daemon/cuda/codegen/source.c daemon/cuda/codegen/source.h \
	daemon/cuda/codegen/sum_order.c daemon/cuda/codegen/sum_order.h \
	daemon/cuda/codegen/sweeps.c daemon/cuda/codegen/sweeps.h \
	daemon/cuda/codegen/table.c daemon/cuda/codegen/table.h \
	daemon/cuda/codegen/translation.c daemon/cuda/codegen/translation.h \
	daemon/cuda/codegen/variant.c daemon/cuda/codegen/variant.h
nodist_daemon_cuda_libcodegen_la_SOURCES = daemon/cuda/embedded.c
daemon_cuda_libcodegen_la_LIBADD = proto/libjson.la $(NETTLE_LIBS)

# These reach the driver only through routine.h, which the worker or a test provides.
noinst_LTLIBRARIES += daemon/cuda/libroutines.la
daemon_cuda_libroutines_la_SOURCES = \
	daemon/cuda/routine.h \
	daemon/cuda/routine_table.c \
	$(cuda_routines)

if HAVE_CUBLAS
daemon_cuda_libroutines_la_SOURCES += daemon/cuda/routines/cublas.c
else
daemon_cuda_libroutines_la_SOURCES += daemon/cuda/routines/cublas_absent.c
endif

if HAVE_CUSOLVER
daemon_cuda_libroutines_la_SOURCES += daemon/cuda/routines/cusolver.c
else
daemon_cuda_libroutines_la_SOURCES += daemon/cuda/routines/cusolver_absent.c
endif

worker_PROGRAMS += libexec/kiln/kiln-worker-cuda
libexec_kiln_kiln_worker_cuda_SOURCES = \
	daemon/cuda/aside.c daemon/cuda/aside.h \
	daemon/cuda/cards.c daemon/cuda/cards.h \
	daemon/cuda/device.c daemon/cuda/device.h \
	daemon/cuda/examine.c daemon/cuda/examine.h \
	daemon/cuda/graphs.c daemon/cuda/graphs.h \
	daemon/cuda/interpreter.c daemon/cuda/interpreter.h \
	daemon/cuda/launcher.c daemon/cuda/launcher.h \
	daemon/cuda/main.c \
	daemon/cuda/memory.c daemon/cuda/memory.h \
	daemon/cuda/meter.c daemon/cuda/meter.h \
	daemon/cuda/modules.c daemon/cuda/modules.h \
	daemon/cuda/mps.c daemon/cuda/mps.h \
	daemon/cuda/program.c daemon/cuda/program.h \
	daemon/cuda/routine_phase.c daemon/cuda/routine_phase.h \
	daemon/cuda/teams.c daemon/cuda/teams.h \
	daemon/cuda/trial.c daemon/cuda/trial.h \
	daemon/cuda/bounce.c daemon/cuda/bounce.h \
	daemon/cuda/workspaces.c daemon/cuda/workspaces.h
libexec_kiln_kiln_worker_cuda_LDADD = daemon/cuda/libroutines.la daemon/cuda/libcodegen.la \
	daemon/worker/libworker.la daemon/plan/libplan.la proto/libproto.la $(CUDA_RPATH) $(CUDA_DRIVER_LIBS)

if HAVE_CUDNN
AM_CPPFLAGS += $(CUDNN_CFLAGS)
daemon_cuda_libroutines_la_SOURCES += daemon/cuda/routines/attention_cudnn.c \
	daemon/cuda/routines/attention_cudnn.h
daemon_cuda_libroutines_la_SOURCES += daemon/cuda/routines/cudnn.c daemon/cuda/routines/cudnn.h
libexec_kiln_kiln_worker_cuda_LDFLAGS = $(CUDNN_LDFLAGS)
endif

cuda_test_libraries = daemon/cuda/libcodegen.la daemon/plan/libplan.la daemon/common/libcommon.la \
	proto/libproto.la $(CUDA_RPATH) $(CMOCKA_LIBS)
check_PROGRAMS += tests/unit/test_cuda_kernels tests/unit/test_cuda_host
TESTS += tests/unit/test_cuda_kernels tests/unit/test_cuda_host
tests_unit_test_cuda_kernels_SOURCES = tests/unit/test_cuda_kernels.c tests/unit/cuda_headers.h \
	tests/unit/cuda_rig.c tests/unit/cuda_rig.h
tests_unit_test_cuda_kernels_LDADD = $(cuda_test_libraries)
tests_unit_test_cuda_host_SOURCES = tests/unit/test_cuda_host.c \
	tests/unit/cuda_rig.c tests/unit/cuda_rig.h
tests_unit_test_cuda_host_LDADD = $(cuda_test_libraries)
check_PROGRAMS += tests/unit/test_cuda_routines
TESTS += tests/unit/test_cuda_routines
tests_unit_test_cuda_routines_SOURCES = tests/unit/test_cuda_routines.c \
	tests/unit/cuda_vendor_rig.c $(lang_rig)
tests_unit_test_cuda_routines_LDFLAGS = \
	-Wl,--wrap=cublas_prepare,--wrap=cublas_queue,--wrap=cusolver_prepare,--wrap=cusolver_queue
tests_unit_test_cuda_routines_LDADD = daemon/cuda/libroutines.la $(cuda_test_libraries)
check_PROGRAMS += tests/unit/test_cuda_libraries
TESTS += tests/unit/test_cuda_libraries
tests_unit_test_cuda_libraries_SOURCES = tests/unit/test_cuda_libraries.c
tests_unit_test_cuda_libraries_LDADD = $(cuda_test_libraries)
check_PROGRAMS += tests/unit/test_cuda_outlines
TESTS += tests/unit/test_cuda_outlines
tests_unit_test_cuda_outlines_SOURCES = tests/unit/test_cuda_outlines.c \
	tests/unit/cuda_rig.c tests/unit/cuda_rig.h
tests_unit_test_cuda_outlines_LDADD = $(cuda_test_libraries)
check_PROGRAMS += tests/unit/test_cuda_scripts
TESTS += tests/unit/test_cuda_scripts
tests_unit_test_cuda_scripts_SOURCES = tests/unit/test_cuda_scripts.c \
	tests/unit/cuda_rig.c tests/unit/cuda_rig.h
tests_unit_test_cuda_scripts_LDADD = $(cuda_test_libraries)
check_PROGRAMS += tests/unit/test_cuda_chunks
TESTS += tests/unit/test_cuda_chunks
tests_unit_test_cuda_chunks_SOURCES = tests/unit/test_cuda_chunks.c \
	tests/unit/cuda_rig.c tests/unit/cuda_rig.h
tests_unit_test_cuda_chunks_LDADD = $(cuda_test_libraries)
check_PROGRAMS += tests/unit/test_cuda_runs
TESTS += tests/unit/test_cuda_runs
tests_unit_test_cuda_runs_SOURCES = tests/unit/test_cuda_runs.c \
	tests/unit/cuda_rig.c tests/unit/cuda_rig.h
tests_unit_test_cuda_runs_LDADD = $(cuda_test_libraries)
endif
