# KILN_CUDNN
# After KILN_CUDA. Finds cuDNN's headers; the library is opened on first use, and never linked. Sets
# the conditional and the macro HAVE_CUDNN, and the substitutions CUDNN_CFLAGS and CUDNN_LDFLAGS.
AC_DEFUN([KILN_CUDNN], [
AC_ARG_WITH([cudnn],
    [AS_HELP_STRING([--with-cudnn@<:@=DIR@:>@],
        [require cuDNN 9; by default it is used if the CUDA toolkit or the system has it])
AS_HELP_STRING([--without-cudnn], [leave out the GPU's convolutions])],
    [], [with_cudnn=auto])

kiln_cudnn=no
AS_IF([test -n "$kiln_cuda" && test "$with_cudnn" != no], [
    AS_CASE([$with_cudnn], [yes|auto], [], [
        CUDNN_CFLAGS="-isystem $with_cudnn/include"
        CUDNN_LDFLAGS="-Wl,-rpath,$with_cudnn/lib"])
    AC_MSG_CHECKING([for cuDNN 9])
    kiln_cppflags=$CPPFLAGS
    CPPFLAGS="$CPPFLAGS $CUDNN_CFLAGS $CUDA_CFLAGS"
    AC_COMPILE_IFELSE([AC_LANG_PROGRAM([[#include <cudnn_graph.h>]],
        [[_Static_assert(CUDNN_MAJOR == 9, "");]])], [kiln_cudnn=yes])
    CPPFLAGS=$kiln_cppflags
    AC_MSG_RESULT([$kiln_cudnn])
])
AS_IF([test "$kiln_cudnn" = yes],
    [AC_DEFINE([HAVE_CUDNN], [1], [Defined if the CUDA worker can use cuDNN.])],
    [test "$with_cudnn" != no && test "$with_cudnn" != auto],
    [AC_MSG_ERROR([--with-cudnn needs a CUDA toolkit, and cudnn_graph.h of cuDNN 9])])
AC_SUBST([CUDNN_CFLAGS])
AC_SUBST([CUDNN_LDFLAGS])
AM_CONDITIONAL([HAVE_CUDNN], [test "$kiln_cudnn" = yes])
])
