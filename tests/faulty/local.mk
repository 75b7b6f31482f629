fault_sources = tests/faulty/faults.c tests/faulty/faults.h

noinst_PROGRAMS += tests/faulty/kiln-worker-cpu
tests_faulty_kiln_worker_cpu_SOURCES = $(fault_sources) tests/faulty/cpu.c \
	$(libexec_kiln_kiln_worker_cpu_SOURCES)
tests_faulty_kiln_worker_cpu_LDADD = $(libexec_kiln_kiln_worker_cpu_LDADD)
tests_faulty_kiln_worker_cpu_LDFLAGS = -Wl,--wrap=worker_main

if HAVE_CUDA
noinst_PROGRAMS += tests/faulty/kiln-worker-cuda
tests_faulty_kiln_worker_cuda_SOURCES = $(fault_sources) tests/faulty/cuda.c \
	$(libexec_kiln_kiln_worker_cuda_SOURCES)
tests_faulty_kiln_worker_cuda_LDADD = $(libexec_kiln_kiln_worker_cuda_LDADD)
tests_faulty_kiln_worker_cuda_LDFLAGS = -Wl,--wrap=worker_main,--wrap=interpreter_source
endif
