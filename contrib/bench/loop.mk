EXTRA_DIST += contrib/bench/loop.py contrib/bench/loop/bench.h contrib/bench/loop/libevent.c \
	contrib/bench/loop/libuv.c contrib/bench/loop/node.js contrib/bench/loop/phased.c

bench-loop: libphased.la phased.pc
	PHASED_BUILD=$(abs_builddir) $(RUN_BENCH)/loop.py $(BENCH_FLAGS)

.PHONY: bench-loop
