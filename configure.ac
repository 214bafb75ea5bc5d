AC_INIT([phased], [0.1.0])
AC_CONFIG_SRCDIR([src/loop/loop.h])
AC_CONFIG_AUX_DIR([build-aux])
AC_CONFIG_MACRO_DIRS([m4])
AM_INIT_AUTOMAKE([1.16 foreign subdir-objects tar-ustar -Wall -Wno-portability])
AM_SILENT_RULES([yes])

AC_PROG_CC
AM_PROG_AR
dnl The static library is made from the shared one's objects: see src/include/local.mk.
LT_INIT([disable-static pic-only])
AC_CHECK_TOOL([OBJCOPY], [objcopy])
PKG_PROG_PKG_CONFIG
PKG_INSTALLDIR

missing=
dnl PHASED_NEED(VARIABLE, pkg-config module, Debian package)
AC_DEFUN([PHASED_NEED], [PKG_CHECK_MODULES([$1], [$2], [], [missing="$missing $3"])])
PHASED_NEED([EVENT], [libevent_core >= 2.1], [libevent-dev])
PHASED_NEED([OPENSSL], [openssl >= 3.0], [libssl-dev])
PHASED_NEED([NGHTTP2], [libnghttp2 >= 1.52], [libnghttp2-dev])
PHASED_NEED([URING], [liburing >= 2.3], [liburing-dev])
PHASED_NEED([JANSSON], [jansson >= 2.14], [libjansson-dev])
PHASED_NEED([XXHASH], [libxxhash >= 0.8], [libxxhash-dev])
PHASED_NEED([INIH], [inih], [libinih-dev])
PHASED_NEED([SYSTEMD], [libsystemd], [libsystemd-dev])
PHASED_NEED([CMOCKA], [cmocka], [libcmocka-dev])
AS_IF([test -n "$missing"], [AC_MSG_ERROR([missing packages (Debian's names):$missing])])

dnl Debian added these limits to 1.52 without changing its version.
saved_LIBS=$LIBS
LIBS="$LIBS $NGHTTP2_LIBS"
AC_CHECK_FUNCS([nghttp2_option_set_stream_reset_rate_limit nghttp2_option_set_max_continuations],
    [], [AC_MSG_ERROR([nghttp2 lacks its flood limits: update libnghttp2-dev])])
LIBS=$saved_LIBS

AC_PATH_PROGS([PYTEST], [pytest-3 pytest], [pytest])
dnl Written here because automake would split a make function at its spaces.
AC_SUBST([INTEGRATION_TESTS],
    ['$(patsubst $(srcdir)/%,%,$(wildcard $(srcdir)/tests/integration/test_*.py))'])

AC_ARG_ENABLE([werror], [AS_HELP_STRING([--enable-werror], [make warnings errors])])
AS_IF([test "$enable_werror" = yes], [WERROR_CFLAGS=-Werror])
AC_SUBST([WERROR_CFLAGS])

AC_ARG_ENABLE([sanitize],
    [AS_HELP_STRING([--enable-sanitize=LIST], [build with sanitizers, such as address,undefined])])
AS_IF([test "${enable_sanitize:-no}" != no],
    [MODE_CFLAGS="-fsanitize=$enable_sanitize -fno-sanitize-recover=all -fno-omit-frame-pointer"],
    [MODE_CFLAGS="-U_FORTIFY_SOURCE -D_FORTIFY_SOURCE=2"])
AC_SUBST([MODE_CFLAGS])

AC_CONFIG_FILES([Makefile])
AC_OUTPUT
