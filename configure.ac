AC_PREREQ([2.69])
AC_INIT([Kiln], [0.1.0], [], [kiln])
AC_CONFIG_AUX_DIR([build-aux])
AC_CONFIG_MACRO_DIRS([m4])
AC_CONFIG_HEADERS([config.h])
AM_INIT_AUTOMAKE([foreign subdir-objects tar-ustar -Wall -Wno-portability])
AM_SILENT_RULES([yes])

AC_PROG_CC
AM_PROG_AR
LT_INIT([disable-static])

PKG_CHECK_MODULES([UV], [libuv >= 1.44])
PKG_CHECK_MODULES([PROTOBUF_C], [libprotobuf-c >= 1.3])
PKG_CHECK_MODULES([JANSSON], [jansson])
PKG_CHECK_MODULES([CMOCKA], [cmocka])
AC_PATH_PROG([PROTOC_C], [protoc-c])

AC_ARG_WITH([cuda], [AS_HELP_STRING([--with-cuda=DIR], [the CUDA toolkit])], [],
    [with_cuda=/usr/local/cuda])
AM_CONDITIONAL([HAVE_CUDA], [test -f "$with_cuda/include/nvrtc.h"])
AC_SUBST([CUDA_CFLAGS], ["-isystem $with_cuda/include"])
AC_SUBST([NVRTC_LIBS], ["-L$with_cuda/lib64 -Wl,-rpath,$with_cuda/lib64 -lnvrtc"])
AC_SUBST([CUDA_DRIVER_LIBS], ["-L$with_cuda/lib64/stubs -lcuda"])

AC_CONFIG_FILES([Makefile])
AC_OUTPUT
