# One non-recursive build. Each folder lists its own files in a local.mk.
ACLOCAL_AMFLAGS = -I m4

AM_CPPFLAGS = -D_GNU_SOURCE -D_FILE_OFFSET_BITS=64 -DXXH_INLINE_ALL \
	-I$(srcdir)/src -I$(srcdir)/src/include -I$(builddir)/src \
	$(EVENT_CFLAGS) $(OPENSSL_CFLAGS) $(NGHTTP2_CFLAGS) $(URING_CFLAGS) $(JANSSON_CFLAGS) \
	$(SQLITE_CFLAGS) $(COMPRESS_CFLAGS) $(UNWIND_CFLAGS) $(CRYPT_CFLAGS) \
	$(XXHASH_CFLAGS) $(SYSTEMD_CFLAGS) $(CMOCKA_CFLAGS)
AM_CFLAGS = -std=gnu11 -pthread -Wall -Wextra -Wshadow -Wformat=2 -Wmissing-prototypes \
	$(WERROR_CFLAGS) -fvisibility=hidden -fPIC -fno-semantic-interposition -fno-plt \
	-fstack-protector-strong -fstack-clash-protection $(MODE_CFLAGS)
AM_LDFLAGS = -Wl,-z,relro,-z,now,-z,noexecstack -Wl,--as-needed

bin_PROGRAMS =
check_PROGRAMS =
pkginclude_HEADERS =
BUILT_SOURCES =
CLEANFILES =
EXTRA_DIST =
TESTS =

# libcore is all of libphased with its internals in reach; libserver is what the programs add.
noinst_LTLIBRARIES = libcore.la libserver.la
libcore_la_SOURCES =
libcore_la_LIBADD = $(EVENT_LIBS) $(OPENSSL_LIBS) $(NGHTTP2_LIBS) $(URING_LIBS) $(JANSSON_LIBS) \
	$(SQLITE_LIBS) $(COMPRESS_LIBS) $(UNWIND_LIBS) $(CRYPT_LIBS) -lm
libserver_la_SOURCES =
libserver_la_LIBADD = $(SYSTEMD_LIBS)
LDADD = libserver.la libcore.la
# Without LTO a test links in a moment, and --wrap reaches every call.
UNIT_LIBS = $(NO_LTO) $(LDADD) $(CMOCKA_LIBS)

include src/base/local.mk
include src/include/local.mk
include src/loop/local.mk
include src/loop/meter/local.mk
include src/net/local.mk
include src/net/tls/local.mk
include src/http/syntax/local.mk
include src/http/local.mk
include src/http/h2/local.mk
include src/http/log/local.mk
include src/files/site/local.mk
include src/files/compress/local.mk
include src/files/local.mk
include src/observe/system/local.mk
include src/observe/stacks/local.mk
include src/observe/local.mk
include src/observe/dashboard/local.mk
include src/scenario/local.mk
include src/daemon/config/local.mk
include src/daemon/local.mk
include src/ctl/local.mk
include tests/fuzz/local.mk
include tests/local.mk
include tests/peers/local.mk
include tests/faults/local.mk
include contrib/local.mk
include contrib/systemd/local.mk
include man/local.mk
include contrib/prometheus/local.mk
include contrib/grafana/local.mk
include contrib/bench/local.mk
include contrib/bench/loop.mk
