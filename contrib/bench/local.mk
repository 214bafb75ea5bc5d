EXTRA_DIST += contrib/bench/chart.py contrib/bench/floor.c contrib/bench/race.py \
	contrib/bench/handler.py contrib/bench/handler/node.js contrib/bench/handler/phased.c \
	contrib/bench/metrics_share.py contrib/bench/page.py contrib/bench/places.py \
	contrib/bench/confine.py contrib/bench/growth.py \
	contrib/bench/servers.py contrib/bench/slow_disk.py contrib/bench/width.py

RUN_BENCH = PHASED=$(abs_builddir)/phased PYTHONDONTWRITEBYTECODE=1 python3 $(srcdir)/contrib/bench

# BENCH_FLAGS goes to the script: `make bench BENCH_FLAGS='small h2 --seed 7'`.
bench: phased
	$(RUN_BENCH)/race.py $(BENCH_FLAGS)
bench-page: phased
	$(RUN_BENCH)/page.py $(BENCH_FLAGS)
bench-width: phased
	$(RUN_BENCH)/width.py $(BENCH_FLAGS)
bench-growth: phased
	$(RUN_BENCH)/growth.py $(BENCH_FLAGS)
bench-metrics: phased
	$(RUN_BENCH)/metrics_share.py $(BENCH_FLAGS)
bench-slow-disk: phased
	unshare -m env $(RUN_BENCH)/slow_disk.py $(BENCH_FLAGS)
bench-places: phased
	unshare -m env $(RUN_BENCH)/places.py $(BENCH_FLAGS)
bench-handler: libphased.la
	$(AM_V_CCLD)$(CC) -O2 -I$(srcdir)/src/include -o bench-handler-service \
		$(srcdir)/contrib/bench/handler/phased.c -L.libs -Wl,-rpath,$(abs_builddir)/.libs -lphased
	HANDLER=$(abs_builddir)/bench-handler-service $(RUN_BENCH)/handler.py $(BENCH_FLAGS)
CLEANFILES += bench-handler-service

.PHONY: bench bench-growth bench-handler bench-page bench-places bench-width bench-metrics bench-slow-disk
