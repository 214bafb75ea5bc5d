pkginclude_HEADERS += \
	src/include/phased/file.h \
	src/include/phased/http.h \
	src/include/phased/loop.h \
	src/include/phased/phased.h \
	src/include/phased/promise.h \
	src/include/phased/tcp.h

lib_LTLIBRARIES = libphased.la
libphased_la_SOURCES =
libphased_la_LIBADD = libcore.la
libphased_la_LDFLAGS = $(AM_LDFLAGS) -version-info 1:0:1 -Wl,-z,defs
libphased_la_LINK = NM="$(NM)" OBJCOPY="$(OBJCOPY)" $(srcdir)/src/observe/stacks/keep-names \
	.libs/libphased.so $(LINK) $(libphased_la_LDFLAGS)

# Hidden symbols would still clash with a user's in an ordinary archive, so this one holds a single
# object in which they are local. Link-time bytecode would keep them global, and is left out.
staticlibdir = $(libdir)
staticlib_DATA = libphased.a
CLEANFILES += libphased.a libphased.o
libphased.a: libcore.la
	$(AM_V_GEN)$(CC) -r -nostdlib -fno-lto -o libphased.o \
		-Wl,--whole-archive .libs/libcore.a -Wl,--no-whole-archive && \
	$(OBJCOPY) --localize-hidden -R '.gnu.lto_*' -R '.gnu.debuglto_*' libphased.o && \
	rm -f $@ && $(AR) crs $@ libphased.o

pkgconfig_DATA = phased.pc
CLEANFILES += phased.pc
EXTRA_DIST += src/include/phased.pc.in
phased.pc: src/include/phased.pc.in Makefile
	$(AM_V_GEN)sed -e 's|@prefix[@]|$(prefix)|' -e 's|@libdir[@]|$(libdir)|' \
		-e 's|@includedir[@]|$(includedir)|' -e 's|@version[@]|$(VERSION)|' \
		-e 's|@private[@]|$(filter-out %.la,$(libcore_la_LIBADD))|' $(srcdir)/src/include/phased.pc.in >$@

examplesdir = $(docdir)/examples
examples_DATA = $(wildcard $(srcdir)/contrib/examples/*.c)
EXTRA_DIST += contrib/examples
