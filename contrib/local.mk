EXTRA_DIST += .ci/run CHANGELOG.md contrib/packages contrib/quickstart contrib/debian \
	contrib/haproxy

# The packages appear in build-deb/. They are built apart from this make's flags and jobs.
deb:
	rm -rf build-deb && mkdir build-deb
	+$(call copy_sources,build-deb/$(distdir))
	cd build-deb/$(distdir) && cp -r contrib/debian debian && \
		env -u MAKEFLAGS -u MAKELEVEL -u MFLAGS dpkg-buildpackage --build=binary --no-sign
	@ls build-deb/*.deb

.PHONY: deb
