"""`make soak`: long mixed load, after which the daemon holds no more than before."""

import os
import time
from statistics import median

from harness import wait_until
from injector import descriptors
from traffic import PROTOCOLS, Site, Traffic

SECONDS = float(os.environ.get("SOAK_SECONDS", 900))
SAMPLES = 90
MEMORY_SLACK = 1.05
DESCRIPTOR_SLACK = 1.25  # each deploy and reload empties the cache; the count at rest is exact


def test_soak(phased, folder, writable, certificate):
    site = Site(folder)
    log = writable / "access.log"
    # The cache is small, so that it fills early and then evicts.
    flags = ["--workers", 3, "--root", site.link, "--cache-size", "4M", "--access-log", log]
    daemon = phased(*flags, tls=certificate)
    daemon.metrics()
    at_rest = len(descriptors(daemon))
    memory, opened = [], []
    began = time.monotonic()
    with Traffic(daemon, site) as traffic:
        while len(memory) < SAMPLES and not traffic.ended.wait(SECONDS / SAMPLES):
            memory.append(daemon.memory_kib())
            opened.append(daemon.open_files())
            log.unlink(missing_ok=True)  # rotation; a reload makes the next
            if len(memory) % 6 == 0:
                elapsed = time.monotonic() - began
                print(f"{elapsed:5.0f} s {memory[-1]:7} KiB {opened[-1]:4} descriptors")
    print(", ".join(f"{count:,} {name}" for name, count in sorted(traffic.counts.items())))
    assert all(traffic.counts[name] for name in (*PROTOCOLS, "resets", "deploys", "reloads"))

    # The first third warms the caches up.
    middle, last = slice(SAMPLES // 3, -SAMPLES // 3), slice(-SAMPLES // 3, None)
    for name, samples in ("KiB", memory), ("descriptors", opened):
        print(f"median {name}: {median(samples[middle]):g}, then {median(samples[last]):g}")
    assert median(memory[last]) <= median(memory[middle]) * MEMORY_SLACK
    assert median(opened[last]) <= median(opened[middle]) * DESCRIPTOR_SLACK
    wait_until(lambda: daemon.metrics().sum("phased_http_connections") == 0, "all to close")
    wait_until(lambda: len(descriptors(daemon)) <= at_rest, "descriptors to be closed")
