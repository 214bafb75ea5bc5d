AC_INIT([phased], [0.2.0])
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
m4_ifndef([PKG_PROG_PKG_CONFIG], [m4_fatal([missing package (Debian's name): pkgconf])])
PKG_PROG_PKG_CONFIG
AS_IF([test -z "$PKG_CONFIG"], [AC_MSG_ERROR([missing package (Debian's name): pkgconf])])
PKG_INSTALLDIR

AC_ARG_WITH([systemdsystemunitdir],
    [AS_HELP_STRING([--with-systemdsystemunitdir=DIR],
        [where the units go @<:@PREFIX/lib/systemd/system@:>@])],
    [], [with_systemdsystemunitdir='${prefix}/lib/systemd/system'])
AC_SUBST([systemdsystemunitdir], [$with_systemdsystemunitdir])

missing=
dnl PHASED_NEED(VARIABLE, pkg-config module, Debian package)
AC_DEFUN([PHASED_NEED], [PKG_CHECK_MODULES([$1], [$2], [], [missing="$missing $3"])])
PHASED_NEED([EVENT], [libevent_core >= 2.1], [libevent-dev])
PHASED_NEED([OPENSSL], [openssl >= 3.0], [libssl-dev])
PHASED_NEED([NGHTTP2], [libnghttp2 >= 1.52], [libnghttp2-dev])
PHASED_NEED([URING], [liburing >= 2.3], [liburing-dev])
PHASED_NEED([JANSSON], [jansson >= 2.14], [libjansson-dev])
PHASED_NEED([XXHASH], [libxxhash >= 0.8], [libxxhash-dev])
PHASED_NEED([SQLITE], [sqlite3 >= 3.37], [libsqlite3-dev])
PHASED_NEED([COMPRESS], [libbrotlienc libbrotlidec libzstd >= 1.4 zlib],
    [libbrotli-dev libzstd-dev zlib1g-dev])
PHASED_NEED([JEMALLOC], [jemalloc >= 5.2], [libjemalloc-dev])
PHASED_NEED([UNWIND], [libdw libelf], [libdw-dev])
PHASED_NEED([CRYPT], [libxcrypt], [libcrypt-dev])
PHASED_NEED([SYSTEMD], [libsystemd], [libsystemd-dev])
AS_IF([test -n "$missing"], [AC_MSG_ERROR([missing packages (Debian's names):$missing])])

dnl Debian added these limits to 1.52 without changing its version.
saved_LIBS=$LIBS
LIBS="$LIBS $NGHTTP2_LIBS"
AC_CHECK_FUNCS([nghttp2_option_set_stream_reset_rate_limit nghttp2_option_set_max_continuations],
    [], [AC_MSG_ERROR([nghttp2 lacks its flood limits: update libnghttp2-dev])])
LIBS=$saved_LIBS

dnl Only the tests need these, so `make check` is what refuses to go on without them.
MISSING_FOR_CHECK=
PKG_CHECK_MODULES([CMOCKA], [cmocka], [], [MISSING_FOR_CHECK=" libcmocka-dev"])
AC_PATH_PROGS([PYTEST], [pytest-3 pytest])
AS_IF([test -z "$PYTEST"], [MISSING_FOR_CHECK="$MISSING_FOR_CHECK python3-pytest"])
AS_IF([test -n "$MISSING_FOR_CHECK"],
    [AC_MSG_NOTICE([make check needs (Debian's names):$MISSING_FOR_CHECK])])
AC_SUBST([MISSING_FOR_CHECK])
dnl Written here because automake would split a make function at its spaces.
AC_SUBST([INTEGRATION_TESTS],
    ['$(patsubst $(srcdir)/%,%,$(wildcard $(srcdir)/tests/integration/test_*.py))'])

AC_ARG_ENABLE([werror], [AS_HELP_STRING([--enable-werror], [make warnings errors])])
AS_IF([test "$enable_werror" = yes], [WERROR_CFLAGS=-Werror])
AC_SUBST([WERROR_CFLAGS])

AC_ARG_ENABLE([sanitize],
    [AS_HELP_STRING([--enable-sanitize=LIST], [build with sanitizers, such as address,undefined])])
AC_ARG_ENABLE([coverage], [AS_HELP_STRING([--enable-coverage], [count the lines that run])])
AC_ARG_ENABLE([lto], [AS_HELP_STRING([--disable-lto], [build without link-time optimisation])])
AS_IF([test "${enable_sanitize:-no}" != no],
    [MODE_CFLAGS="-fsanitize=$enable_sanitize -fno-sanitize-recover=all -fno-omit-frame-pointer"
     JEMALLOC_LIBS= # sanitizers bring their own allocator
     enable_lto=no],
    [test "$enable_coverage" = yes],
    [MODE_CFLAGS="--coverage -fprofile-update=atomic"
     enable_lto=no],
    [dnl A level that the compiler or the packager has chosen stays.
     AC_COMPILE_IFELSE([AC_LANG_SOURCE([[#ifdef _FORTIFY_SOURCE
#error "already chosen"
#endif]])], [MODE_CFLAGS=-D_FORTIFY_SOURCE=2])])
AS_IF([test -n "$JEMALLOC_LIBS"], [AC_DEFINE([HAVE_JEMALLOC], [1], [The daemon links jemalloc.])])

dnl PHASED_TRY_FLAGS(flags, what else to do if the compiler takes them)
AC_DEFUN([PHASED_TRY_FLAGS], [
    AC_MSG_CHECKING([whether $CC takes $1])
    saved_CFLAGS=$CFLAGS
    CFLAGS="$CFLAGS -Werror $1"
    AC_LINK_IFELSE([AC_LANG_PROGRAM()],
        [AC_MSG_RESULT([yes]); MODE_CFLAGS="$MODE_CFLAGS $1"; $2], [AC_MSG_RESULT([no])])
    CFLAGS=$saved_CFLAGS])

dnl Fat objects keep the static library usable by any linker, and let tests link without LTO.
AS_IF([test "$enable_lto" != no],
    [PHASED_TRY_FLAGS([-flto=auto -ffat-lto-objects], [NO_LTO=-Wc,-fno-lto])])
AC_SUBST([NO_LTO])
AC_SUBST([MODE_CFLAGS])

AC_CONFIG_FILES([Makefile])
AC_OUTPUT
