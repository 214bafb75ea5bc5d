"""What full caches really take, as the kernel counts it, while the mix of file sizes shifts."""

from concurrent.futures import ThreadPoolExecutor
from itertools import product
from pathlib import Path

import pytest

from fetchers import let_changes_show, let_stamps_settle
from harness import is_sanitized, wait_until

KIB, MIB = 2**10, 2**20
CACHE, WORKERS = 64 * MIB, 2
BOUND = 1.25 * WORKERS * CACHE + 20 * MIB
SIZES = [250 * KIB, 12 * KIB, 100 * KIB, 30 * KIB, 200 * KIB]
BATCH = 100


def make_sparse(folder, size, total):
    folder.mkdir()
    for number in range(total // size):
        with open(folder / str(number), "wb") as file:
            file.truncate(size)
    return [f"/{folder.name}/{number}" for number in range(total // size)]


def sealed(daemon):
    return daemon.metrics().sum("phased_cache_sealed_bytes")


def heap(daemon):
    status = Path(f"/proc/{daemon.pid}/status").read_text()
    return int(status.split("RssAnon:")[1].split()[0]) * KIB


def ask_for(connection, paths):
    connection.send("".join(f"HEAD {path} HTTP/1.1\r\nHost: a\r\n\r\n" for path in paths))
    assert {connection.read_response("HEAD").status for _ in paths} == {200}


@pytest.mark.skipif(is_sanitized(), reason="sanitizers bring their own allocator")
def test_full_caches_take_a_quarter_more_and_20_mib_at_most(phased, root):
    """Each file is new to the kernel, so a full cache takes it: the quickest turnover there is.
    One in ten stays in use, and keeps the allocator from freeing the pages around it."""
    lots = [
        [make_sparse(root / f"{worker}-{size}", size, CACHE) for size in SIZES]
        for worker in range(WORKERS)
    ]
    large = make_sparse(root / "large", 2 * MIB, CACHE // 4)
    let_stamps_settle()
    daemon = phased("--workers", WORKERS, "--cache-size", CACHE)
    samples = []

    def shift(connection, own_lots):
        in_use = []
        for paths in own_lots:
            for start in range(0, len(paths), BATCH):
                ask_for(connection, paths[start : start + BATCH])
                samples.append(heap(daemon) + sealed(daemon))
            in_use += paths[::10]
            let_changes_show()
            for start in range(0, len(in_use), BATCH):
                ask_for(connection, in_use[start : start + BATCH])

    with daemon.connect_to_each_worker() as (one, two), ThreadPoolExecutor(WORKERS) as pool:

        def large_files_are_sealed():
            for connection, path in product((one, two), large):
                assert connection.get(path, {"Range": "bytes=0-0"}).status == 206
            return sealed(daemon) == WORKERS * CACHE // 4

        wait_until(large_files_are_sealed)
        list(pool.map(shift, (one, two), lots))
    print(f"at most {max(samples) / MIB:.0f} MiB")
    assert daemon.metrics().sum("phased_cache_bytes") > 0.99 * WORKERS * CACHE
    assert WORKERS * CACHE < max(samples) <= BOUND
