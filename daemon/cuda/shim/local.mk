EXTRA_DIST += daemon/cuda/shim/cub_sort.cu daemon/cuda/shim/cub_sort.h

if HAVE_CUDA
if HAVE_CUB
daemon_cuda_libroutines_la_SOURCES += daemon/cuda/routines/radix_sort.c
worker_DATA = libexec/kiln/kiln-cub.so
CLEANFILES += $(worker_DATA) daemon/cuda/shim/cub_sort.o

# Each architecture takes its time to compile. sm_80's code serves up to sm_89, and the driver
# compiles the PTX for whatever follows sm_90.
shim_targets = -gencode=arch=compute_80,code=sm_80 -gencode=arch=compute_90,code=sm_90 \
	-gencode=arch=compute_90,code=compute_90
daemon/cuda/shim/cub_sort.o: daemon/cuda/shim/cub_sort.cu daemon/cuda/shim/cub_sort.h
	$(AM_V_GEN)$(MKDIR_P) $(@D) && $(NVCC) -c -O2 -std=c++17 $(shim_targets) -I$(top_srcdir) \
		-Xcompiler=-fPIC,-fvisibility=hidden -Xfatbin=-compress-all -o $@ $<
libexec/kiln/kiln-cub.so: daemon/cuda/shim/cub_sort.o
	$(AM_V_GEN)$(MKDIR_P) $(@D) && $(NVCC) -shared $(shim_targets) \
		-Xlinker=--exclude-libs=ALL,-z,relro,-z,now -o $@ $<
endif
endif
