# KILN_CUDA
# Finds the CUDA toolkit. Sets the conditional HAVE_CUDA, the substitutions CUDA_CFLAGS, CUDA_RPATH
# and CUDA_DRIVER_LIBS, and $kiln_cuda and CUDA_ROOT, which are the toolkit's folder or empty.
AC_DEFUN([KILN_CUDA], [
AC_ARG_VAR([CUDA_HOME], [the CUDA toolkit's folder])
AC_ARG_WITH([cuda],
    [AS_HELP_STRING([--with-cuda@<:@=DIR@:>@],
        [require the CUDA toolkit; by default it is used if it is found in CUDA_HOME, around the
         nvcc on PATH or in /usr/local/cuda])
AS_HELP_STRING([--without-cuda], [build the CPU worker alone])],
    [], [with_cuda=auto])

AC_MSG_CHECKING([for the CUDA toolkit])
AS_CASE([$with_cuda],
    [no], [kiln_roots=],
    [yes|auto], [
        kiln_nvcc=$(command -v nvcc)
        kiln_roots=${CUDA_HOME:-"${kiln_nvcc%/bin/nvcc} /usr/local/cuda"}],
    [kiln_roots=$with_cuda])

kiln_cuda=
for kiln_root in $kiln_roots; do
    # NVIDIA's layout, conda's and Debian's.
    for kiln_lib in lib64 "targets/$host_cpu-linux/lib" "lib/$host_cpu-linux-gnu"; do
        kiln_include=$kiln_root/include
        AS_CASE([$kiln_lib], [targets/*], [kiln_include=$kiln_root/${kiln_lib%/lib}/include])
        if test -f "$kiln_include/cuda.h" && test -f "$kiln_include/nvrtc.h" &&
            test -f "$kiln_root/$kiln_lib/libnvrtc.so"; then
            kiln_cuda=$(cd "$kiln_root" && pwd)
            kiln_include=$(cd "$kiln_include" && pwd)
            kiln_lib=$kiln_cuda/$kiln_lib
            break 2
        fi
    done
done
AC_MSG_RESULT([${kiln_cuda:-no}])

AS_IF([test -n "$kiln_cuda"], [
    AS_IF([test "$kiln_include" != /usr/include], [CUDA_CFLAGS="-isystem $kiln_include"])
    kiln_cppflags=$CPPFLAGS
    CPPFLAGS="$CPPFLAGS $CUDA_CFLAGS"
    AC_COMPILE_IFELSE([AC_LANG_PROGRAM([[#include <cuda.h>]],
        [[_Static_assert(CUDA_VERSION >= 12040, "");]])], [],
        [AC_MSG_ERROR([the CUDA toolkit in $kiln_cuda is older than 12.4: name another with --with-cuda=DIR, or build --without-cuda])])
    CPPFLAGS=$kiln_cppflags
    # cuDNN opens other libraries by name, which a program's RPATH serves and its RUNPATH does not.
    CUDA_RPATH="-Wl,--disable-new-dtags,-rpath,$kiln_lib"
    # The stub lets a machine with no driver link, and must stay out of the run path.
    CUDA_DRIVER_LIBS="-L$kiln_lib/stubs -lcuda"
], [test "$with_cuda" != no && test "$with_cuda" != auto], [
    AC_MSG_ERROR([no CUDA toolkit (cuda.h, nvrtc.h and libnvrtc.so) in: $kiln_roots])
])
AC_SUBST([CUDA_ROOT], [$kiln_cuda])
AC_SUBST([CUDA_CFLAGS])
AC_SUBST([CUDA_RPATH])
AC_SUBST([CUDA_DRIVER_LIBS])
AM_CONDITIONAL([HAVE_CUDA], [test -n "$kiln_cuda"])
])
