# Unit tests are listed beside the code that they test.
TESTS += $(check_PROGRAMS)

# Each integration file is one test to automake, so `make -j check` runs them side by side.
TESTS += $(INTEGRATION_TESTS)
TEST_EXTENSIONS = .py
PY_LOG_COMPILER = $(PYTEST)
AM_TESTS_ENVIRONMENT = export PHASED_BUILD='$(abs_builddir)' PYTHONDONTWRITEBYTECODE=1;

# docs/ and tests/ go into the tarball whole, less what a build in the source tree leaves there.
EXTRA_DIST += .clang-format .clang-tidy pyproject.toml $(wildcard $(srcdir)/docs) tests
dist-hook:
	chmod -R u+w $(distdir)
	cd $(distdir) && rm -f $(check_PROGRAMS) && find tests \( -name __pycache__ -o -name .deps \
		-o -name .libs -o -name .dirstamp -o -name '*.o' -o -name '*.l[ao]' -o -name '*.log' \
		-o -name '*.trs' -o -name '*.gc[nd][oa]' \) -prune -exec rm -rf {} +
