# KILN_OPENBLAS
# Finds OpenBLAS's header; the CPU worker opens the library itself, when it first needs it. Sets
# the conditional HAVE_OPENBLAS and the substitution OPENBLAS_CFLAGS.
AC_DEFUN([KILN_OPENBLAS], [
AC_ARG_WITH([openblas],
    [AS_HELP_STRING([--without-openblas],
        [leave products, factorisations, convolution and attention out of the CPU worker])],
    [], [with_openblas=auto])
kiln_openblas=no
AS_IF([test "$with_openblas" != no], [
    # Without a file for pkg-config, the header may be where Fedora keeps it.
    PKG_CHECK_MODULES([OPENBLAS], [openblas], [kiln_openblas=yes],
        [AS_IF([test -f /usr/include/openblas/cblas.h],
            [kiln_openblas=yes OPENBLAS_CFLAGS=-I/usr/include/openblas])])
    kiln_message="OpenBLAS is missing: install the package libopenblas-pthread-dev"
    AS_CASE([$kiln_openblas,$with_openblas],
        [no,yes], [AC_MSG_ERROR([$kiln_message])], [no,*], [AC_MSG_WARN([$kiln_message])])
])
AM_CONDITIONAL([HAVE_OPENBLAS], [test "$kiln_openblas" = yes])
])
