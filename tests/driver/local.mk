EXTRA_DIST += tests/driver/.clang-tidy

# Built as a program, so that it is never installed and goes into the bundle with the others.
if HAVE_CUDA
noinst_PROGRAMS += tests/driver/libcuda.so.1
tests_driver_libcuda_so_1_SOURCES = tests/driver/machine.c tests/driver/machine.h \
	tests/driver/memory.c tests/driver/work.c
tests_driver_libcuda_so_1_CFLAGS = $(AM_CFLAGS) -fPIC -Wno-unused-parameter
tests_driver_libcuda_so_1_LDFLAGS = -XCClinker -shared -Wl,-soname,libcuda.so.1
tests_driver_libcuda_so_1_LDADD = $(JANSSON_LIBS)
endif
