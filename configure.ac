AC_PREREQ([2.69])
AC_INIT([Kiln], [0.2.0], [], [kiln])
AC_CONFIG_SRCDIR([client/kiln.h])
AC_CONFIG_AUX_DIR([build-aux])
AC_CONFIG_MACRO_DIRS([m4])
AC_CONFIG_HEADERS([config.h])
AM_INIT_AUTOMAKE([foreign subdir-objects tar-ustar -Wall -Wno-portability])
AM_SILENT_RULES([yes])

AC_PROG_CC
AM_PROG_AR
LT_INIT([disable-static])

m4_ifndef([PKG_PROG_PKG_CONFIG], [m4_fatal([pkg-config is missing: install the package pkgconf])])
PKG_PROG_PKG_CONFIG
AS_IF([test -z "$PKG_CONFIG"], [AC_MSG_ERROR([pkg-config is missing: install the package pkgconf])])

# KILN_REQUIRE(PREFIX, MODULE, DEBIAN-PACKAGE)
AC_DEFUN([KILN_REQUIRE],
    [PKG_CHECK_MODULES([$1], [$2], [], [AC_MSG_ERROR([$2 is missing: install the package $3])])])
KILN_REQUIRE([UV], [libuv >= 1.44], [libuv1-dev])
KILN_REQUIRE([PROTOBUF_C], [libprotobuf-c >= 1.3], [libprotobuf-c-dev])
KILN_REQUIRE([JANSSON], [jansson], [libjansson-dev])
KILN_REQUIRE([SYSTEMD], [libsystemd], [libsystemd-dev])
KILN_REQUIRE([SLEEF], [sleef >= 3.5], [libsleef-dev])

AC_ARG_VAR([PROTOC_C], [the protobuf-c compiler])
AC_PATH_PROG([PROTOC_C], [protoc-c])
AS_IF([test -z "$PROTOC_C"],
    [AC_MSG_ERROR([protoc-c is missing: install the package protobuf-c-compiler])])

AM_CONDITIONAL([HOST_X86_64], [test "$host_cpu" = x86_64])
KILN_OPENBLAS
KILN_CUDA
KILN_CUBLAS
KILN_CUDNN
KILN_CUSOLVER
AS_IF([test -n "$kiln_cuda"], [KILN_REQUIRE([NETTLE], [nettle], [nettle-dev])])

PKG_CHECK_MODULES([CMOCKA], [cmocka], [have_cmocka=yes], [have_cmocka=no])
AC_MSG_CHECKING([whether the ring can be tested under ThreadSanitizer])
kiln_cflags=$CFLAGS
CFLAGS="$CFLAGS -fsanitize=thread"
AS_CASE(["$CC $kiln_cflags"], [*-fsanitize=*], [have_tsan=no],
    [AC_RUN_IFELSE([AC_LANG_PROGRAM], [have_tsan=yes], [have_tsan=no], [have_tsan=no])])
CFLAGS=$kiln_cflags
AC_MSG_RESULT([$have_tsan])
AM_CONDITIONAL([HAVE_TSAN], [test "$have_tsan" = yes])
AC_ARG_VAR([PYTHON], [a Python with the packages of tests/requirements.txt, for make check])
: "${PYTHON:=python3}"

AC_CONFIG_FILES([Makefile])
AC_OUTPUT

AS_IF([test -n "$kiln_cuda"],
    [AC_MSG_NOTICE([building the CPU worker, and the CUDA worker with $kiln_cuda])],
    [test "$with_cuda" = no], [AC_MSG_NOTICE([building the CPU worker alone])],
    [AC_MSG_NOTICE([building the CPU worker alone: no CUDA toolkit was found (see --with-cuda)])])
AS_IF([test "$have_cmocka" = no],
    [AC_MSG_NOTICE([make check and make bundle need cmocka: install the package libcmocka-dev])])
