# KILN_CUBLAS
# After KILN_CUDA. Finds cuBLASLt's header; the library is opened on first use, and never linked.
# Sets the conditional HAVE_CUBLAS.
AC_DEFUN([KILN_CUBLAS], [
AC_ARG_WITH([cublas],
    [AS_HELP_STRING([--without-cublas], [leave out the GPU's matrix products])],
    [], [with_cublas=auto])

kiln_cublas=no
AS_IF([test -n "$kiln_cuda" && test "$with_cublas" != no], [
    AC_MSG_CHECKING([for cuBLASLt])
    kiln_cppflags=$CPPFLAGS
    CPPFLAGS="$CPPFLAGS $CUDA_CFLAGS"
    AC_COMPILE_IFELSE([AC_LANG_PROGRAM([[#include <cublasLt.h>]])], [kiln_cublas=yes])
    CPPFLAGS=$kiln_cppflags
    AC_MSG_RESULT([$kiln_cublas])
])
AS_IF([test "$with_cublas" = yes && test "$kiln_cublas" = no],
    [AC_MSG_ERROR([--with-cublas needs a CUDA toolkit with cublasLt.h])])
AM_CONDITIONAL([HAVE_CUBLAS], [test "$kiln_cublas" = yes])
])
