# The first two flags change no value: they let sqrt, floor and selects vectorise. A register holds
# one type after another, hence the last.
CPU_CFLAGS = $(AM_CFLAGS) $(SLEEF_CFLAGS) -fno-math-errno -fno-trapping-math -ftree-vectorize \
	-fno-strict-aliasing

# Built once for each instruction set.
CPU_VECTOR_LOOPS = \
	daemon/cpu/loops/casts.c \
	daemon/cpu/loops/floats.c \
	daemon/cpu/loops/integers.c \
	daemon/cpu/loops/maths.c

noinst_LTLIBRARIES += daemon/cpu/libcpu.la
daemon_cpu_libcpu_la_SOURCES = \
	$(CPU_VECTOR_LOOPS) \
	daemon/cpu/loops/cast.h \
	daemon/cpu/loops/complex.inc \
	daemon/cpu/loops/define.h \
	daemon/cpu/loops/float.inc \
	daemon/cpu/loops/inexact.inc \
	daemon/cpu/loops/integer.inc \
	daemon/cpu/loops/loops.c daemon/cpu/loops/loops.h \
	daemon/cpu/loops/maths.inc \
	daemon/cpu/loops/modular.inc \
	daemon/cpu/loops/narrow.h \
	daemon/cpu/loops/order.inc \
	daemon/cpu/loops/product.inc \
	daemon/cpu/loops/spread.inc \
	daemon/cpu/loops/wide.c \
	daemon/cpu/cpu.c daemon/cpu/cpu.h \
	daemon/cpu/measure.c daemon/cpu/measure.h \
	daemon/cpu/memory.c daemon/cpu/memory.h \
	daemon/cpu/pool.c daemon/cpu/pool.h \
	daemon/cpu/program.c daemon/cpu/program.h \
	daemon/cpu/reduce.c daemon/cpu/reduce.h \
	daemon/cpu/routine.h \
	daemon/cpu/routine_phase.c daemon/cpu/routine_phase.h \
	daemon/cpu/routine_table.c \
	$(cpu_routines) \
	daemon/cpu/runner.c daemon/cpu/runner.h \
	daemon/cpu/scatter.c daemon/cpu/scatter.h \
	daemon/cpu/segments.c daemon/cpu/segments.h \
	daemon/cpu/select.c daemon/cpu/select.h \
	daemon/cpu/shape.c \
	daemon/cpu/sweeps.c daemon/cpu/sweeps.h \
	daemon/cpu/translate.c \
	daemon/cpu/walk.c daemon/cpu/walk.h
daemon_cpu_libcpu_la_CFLAGS = $(CPU_CFLAGS) $(OPENBLAS_CFLAGS:-I%=-isystem %)
daemon_cpu_libcpu_la_LIBADD = $(SLEEF_LIBS) $(UV_LIBS) -lm

if HAVE_OPENBLAS
daemon_cpu_libcpu_la_SOURCES += daemon/cpu/routines/blas.c
else
daemon_cpu_libcpu_la_SOURCES += daemon/cpu/routines/blas_absent.c
endif

if HOST_X86_64
noinst_LTLIBRARIES += daemon/cpu/libavx2.la daemon/cpu/libavx512.la
daemon_cpu_libcpu_la_LIBADD += daemon/cpu/libavx2.la daemon/cpu/libavx512.la

daemon_cpu_libavx2_la_SOURCES = $(CPU_VECTOR_LOOPS)
daemon_cpu_libavx2_la_CFLAGS = $(CPU_CFLAGS) -DLOOPS_ISA=avx2 -mavx2 -mfma

daemon_cpu_libavx512_la_SOURCES = $(CPU_VECTOR_LOOPS)
daemon_cpu_libavx512_la_CFLAGS = $(CPU_CFLAGS) -DLOOPS_ISA=avx512 -mavx2 -mfma \
	-mavx512f -mavx512bw -mavx512dq -mavx512vl
endif

worker_PROGRAMS += libexec/kiln/kiln-worker-cpu
libexec_kiln_kiln_worker_cpu_SOURCES = daemon/cpu/main.c
libexec_kiln_kiln_worker_cpu_LDADD = daemon/cpu/libcpu.la daemon/worker/libworker.la \
	daemon/plan/libplan.la proto/libproto.la

check_PROGRAMS += tests/unit/test_cpu_loops tests/unit/test_cpu_backend
TESTS += tests/unit/test_cpu_loops tests/unit/test_cpu_backend
tests_unit_test_cpu_loops_SOURCES = tests/unit/test_cpu_loops.c tests/unit/cpu_rig.h
tests_unit_test_cpu_loops_LDADD = daemon/cpu/libcpu.la daemon/ir/libir.la proto/libproto.la \
	$(CMOCKA_LIBS)
tests_unit_test_cpu_backend_SOURCES = tests/unit/test_cpu_backend.c \
	tests/unit/cpu_rig.c tests/unit/cpu_rig.h $(lang_rig)
tests_unit_test_cpu_backend_LDADD = daemon/cpu/libcpu.la daemon/worker/libworker.la \
	daemon/plan/libplan.la proto/libproto.la $(CMOCKA_LIBS)
