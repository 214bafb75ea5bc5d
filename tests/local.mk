# Unit tests are listed beside the code that they test.
TESTS += $(check_PROGRAMS)

# Each integration file is one test to automake, so `make -j check` runs them side by side.
TESTS += $(INTEGRATION_TESTS)
TEST_EXTENSIONS = .py
PY_LOG_COMPILER = $(PYTEST)
AM_TESTS_ENVIRONMENT = export PHASED_BUILD='$(abs_builddir)' PYTHONDONTWRITEBYTECODE=1;

# Named through a variable so that this adds to automake's rule instead of replacing it.
automake_check = check-am
$(automake_check): check-packages
check-packages:
	@test -z '$(MISSING_FOR_CHECK)' || \
		{ echo 'make check needs these packages, then configure:$(MISSING_FOR_CHECK)' >&2; exit 1; }

# Other kinds of build start from a copy, because configure refuses a tree that is configured.
copy_sources = $(MAKE) $(AM_MAKEFLAGS) -s distdir distdir=$(1)

check-tsan:
	+$(call copy_sources,build-tsan)
	cd build-tsan && ./configure -q --enable-sanitize=thread CC='$(CC)' && $(MAKE) check

coverage:
	+$(call copy_sources,build-coverage)
	cd build-coverage && ./configure -q --enable-coverage CC='$(CC)' CFLAGS='-O0 -g' && \
		MAKE='$(MAKE)' tests/coverage

check-systemd: deb
	$(srcdir)/tests/systemd/run build-deb

check-install: deb
	$(MAKE) $(AM_MAKEFLAGS) dist
	$(AM_TESTS_ENVIRONMENT) $(PYTEST) -v $(srcdir)/tests/integration/release

clean-local:
	rm -rf build-tsan build-coverage build-deb

.PHONY: check-packages check-tsan coverage check-systemd check-install

# docs/ and tests/ go into the tarball whole, less what a build in the source tree leaves there.
EXTRA_DIST += .clang-format .clang-tidy pyproject.toml docs tests
dist-hook:
	chmod -R u+w $(distdir)
	cd $(distdir) && rm -f $(check_PROGRAMS) && find tests \( -name __pycache__ -o -name .deps \
		-o -name .libs -o -name .dirstamp -o -name '*.o' -o -name '*.l[ao]' -o -name '*.log' \
		-o -name '*.trs' -o -name '*.gc[nd][oa]' \) -prune -exec rm -rf {} +
