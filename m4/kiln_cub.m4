# KILN_CUB
# After KILN_CUDA. Finds nvcc and CUB, for the library that the CUDA worker opens to sort long rows.
# Sets the conditional and the macro HAVE_CUB, and the substitution NVCC.
AC_DEFUN([KILN_CUB], [
AC_ARG_VAR([NVCC], [NVIDIA's compiler; by default the toolkit's, through ccache if CC is])
AC_ARG_WITH([cub],
    [AS_HELP_STRING([--with-cub], [require nvcc and CUB; by default they are used if found])
AS_HELP_STRING([--without-cub], [sort long rows on a GPU by merging, which is slower])],
    [], [with_cub=auto])

kiln_cub=no
AS_IF([test -n "$kiln_cuda" && test "$with_cub" != no], [
    AS_CASE([$CC], [ccache\ *|*/ccache\ *], [: "${NVCC:=${CC%% *} $kiln_cuda/bin/nvcc}"])
    : "${NVCC:=$kiln_cuda/bin/nvcc}"
    AC_MSG_CHECKING([for nvcc and CUB])
    echo '#include <cub/version.cuh>' >conftest.cu
    AS_IF([$NVCC -M conftest.cu >/dev/null 2>&AS_MESSAGE_LOG_FD], [kiln_cub=yes])
    rm -f conftest.cu
    AC_MSG_RESULT([$kiln_cub])
])
AS_IF([test "$kiln_cub" = yes],
    [AC_DEFINE([HAVE_CUB], [1], [Defined if the CUDA worker can sort with CUB.])],
    [test "$with_cub" != no && test "$with_cub" != auto],
    [AC_MSG_ERROR([--with-cub needs a CUDA toolkit with CUB, and an nvcc that works])])
AM_CONDITIONAL([HAVE_CUB], [test "$kiln_cub" = yes])
])
