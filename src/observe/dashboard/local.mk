dashboard_assets = \
	src/observe/dashboard/api.js \
	src/observe/dashboard/banner.js \
	src/observe/dashboard/chart.js \
	src/observe/dashboard/dom.js \
	src/observe/dashboard/drawings.css \
	src/observe/dashboard/explanation.js \
	src/observe/dashboard/facts.js \
	src/observe/dashboard/feed.js \
	src/observe/dashboard/figures.js \
	src/observe/dashboard/format.js \
	src/observe/dashboard/frame.js \
	src/observe/dashboard/history.js \
	src/observe/dashboard/icon.svg \
	src/observe/dashboard/incidents.js \
	src/observe/dashboard/index.html \
	src/observe/dashboard/layout.css \
	src/observe/dashboard/main.js \
	src/observe/dashboard/phases.js \
	src/observe/dashboard/plot.js \
	src/observe/dashboard/ring.js \
	src/observe/dashboard/stall-store.js \
	src/observe/dashboard/stalls.js \
	src/observe/dashboard/theme.css \
	src/observe/dashboard/timeline.js \
	src/observe/dashboard/trends.js \
	src/observe/dashboard/view.js \
	src/observe/dashboard/visualiser.html \
	src/observe/dashboard/visualiser/address.js \
	src/observe/dashboard/visualiser/board.css \
	src/observe/dashboard/visualiser/board.js \
	src/observe/dashboard/visualiser/drafts.js \
	src/observe/dashboard/visualiser/editor.js \
	src/observe/dashboard/visualiser/layout.css \
	src/observe/dashboard/visualiser/listing.js \
	src/observe/dashboard/visualiser/main.js \
	src/observe/dashboard/visualiser/narration.js \
	src/observe/dashboard/visualiser/outputs.js \
	src/observe/dashboard/visualiser/player.js \
	src/observe/dashboard/visualiser/queues.js \
	src/observe/dashboard/visualiser/replay.js \
	src/observe/dashboard/visualiser/runner.js \
	src/observe/dashboard/visualiser/toolbar.js

EXTRA_DIST += $(dashboard_assets)

# A library of its own, for its flags: link-time optimisation loses track of top-level assembly.
noinst_LTLIBRARIES += libdashboard.la
libdashboard_la_SOURCES = src/observe/dashboard/dashboard.c src/observe/dashboard/dashboard.h
libcore_la_LIBADD += libdashboard.la

# The assembler reads the assets, so the compiler's dependency files do not name them.
$(libdashboard_la_OBJECTS): $(dashboard_assets)
# Last, so that it also overrides a packager's -flto.
$(libdashboard_la_OBJECTS): override CFLAGS += -fno-lto

check-firefox: all
	$(call run_long_check,firefox)

.PHONY: check-firefox
