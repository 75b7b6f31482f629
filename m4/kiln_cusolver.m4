# KILN_CUSOLVER
# After KILN_CUDA. Finds cuSOLVER's header; the library is opened on first use, and never linked.
# Sets the conditional HAVE_CUSOLVER.
AC_DEFUN([KILN_CUSOLVER], [
AC_ARG_WITH([cusolver],
    [AS_HELP_STRING([--without-cusolver], [leave out the GPU's factorisations])],
    [], [with_cusolver=auto])

kiln_cusolver=no
AS_IF([test -n "$kiln_cuda" && test "$with_cusolver" != no], [
    AC_MSG_CHECKING([for cuSOLVER])
    kiln_cppflags=$CPPFLAGS
    CPPFLAGS="$CPPFLAGS $CUDA_CFLAGS"
    AC_COMPILE_IFELSE([AC_LANG_PROGRAM([[#include <cusolverDn.h>]])], [kiln_cusolver=yes])
    CPPFLAGS=$kiln_cppflags
    AC_MSG_RESULT([$kiln_cusolver])
])
AS_IF([test "$with_cusolver" = yes && test "$kiln_cusolver" = no],
    [AC_MSG_ERROR([--with-cusolver needs a CUDA toolkit with cusolverDn.h])])
AM_CONDITIONAL([HAVE_CUSOLVER], [test "$kiln_cusolver" = yes])
])
