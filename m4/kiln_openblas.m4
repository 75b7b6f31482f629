# KILN_OPENBLAS
# Finds OpenBLAS's header; the CPU worker opens the library itself, when it first needs it. Sets
# the conditional HAVE_OPENBLAS and the substitution OPENBLAS_CFLAGS.
AC_DEFUN([KILN_OPENBLAS], [
AC_ARG_WITH([openblas],
    [AS_HELP_STRING([--without-openblas],
        [leave matrix products, convolution and attention out of the CPU worker])],
    [], [with_openblas=auto])
kiln_openblas=no
AS_IF([test "$with_openblas" != no], [
    PKG_CHECK_MODULES([OPENBLAS], [openblas], [kiln_openblas=yes],
        [kiln_message="OpenBLAS is missing: install the package libopenblas-pthread-dev"
         AS_IF([test "$with_openblas" = yes],
             [AC_MSG_ERROR([$kiln_message])], [AC_MSG_WARN([$kiln_message])])])
])
AM_CONDITIONAL([HAVE_OPENBLAS], [test "$kiln_openblas" = yes])
])
