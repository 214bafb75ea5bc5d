"""The tests of links, deploys and mounts again, in a sandbox that forbids openat2."""
# ruff: noqa: F401

import pytest

from fetchers import fetcher, jobs, let_changes_show, let_stamps_settle, lookups
from harness import SOURCE, run, wait_until, write_file
from test_cache import test_the_cache_agrees_with_the_disk_and_nothing_escapes
from test_deploys import (
    test_a_replacement_of_equal_size_and_mtime_shows,
    test_files_and_siblings_come_and_go,
    test_no_request_fails_while_releases_are_swapped_and_deleted,
    test_the_root_is_swapped_rolled_back_removed_and_restored,
)
from test_links import (
    test_a_folder_swapped_with_a_link_during_lookups_shows_nothing_outside,
    test_links_to_allows_one_folder_and_no_more,
    test_odd_links_inside_the_root,
)
from test_mounts import (
    mounts,
    slowfs,
    test_a_failing_disk_gives_500_or_a_close,
    test_a_full_queue_refuses_only_what_needs_that_disk,
    test_a_hung_mount_takes_nothing_else_with_it,
    test_a_hung_root_takes_no_other_site_with_it,
    test_a_local_mount_shows_at_once_and_then_needs_no_pool,
    test_a_local_root_is_served_after_a_reload_while_mounts_hang,
    test_a_root_that_moves_to_a_hung_mount_takes_no_other_site_with_it,
    test_clients_may_leave_while_their_reads_hang,
    test_requests_for_one_cold_file_share_a_load,
)


@pytest.fixture(scope="module")
def sandbox(tmp_path_factory):
    program = tmp_path_factory.mktemp("sandbox") / "without_openat2"
    result = run("cc", "-o", program, SOURCE / "tests/without_openat2.c")
    assert result.returncode == 0, result.stderr
    return program


@pytest.fixture
def phased(phased, sandbox):
    def start(*flags, prefix=(), **options):
        return phased(*flags, prefix=[*prefix, sandbox], **options)

    start.root = phased.root
    return start


def test_a_busy_site_is_checked_without_a_pool_job_for_each_file(phased, root):
    paths = [f"/{number % 5}/{number}" for number in range(100)]
    for path in paths:
        write_file(root / path[1:], path)
    let_stamps_settle()
    daemon = phased("--workers", 1)

    def mostly_checked_on_the_loop():
        checks, loads = lookups(daemon, "revalidated"), lookups(daemon, "pool")
        for path in paths * 10:
            assert fetch(path).text == path
        return lookups(daemon, "revalidated") - checks > 4 * (lookups(daemon, "pool") - loads)

    with fetcher(daemon) as fetch:
        wait_until(mostly_checked_on_the_loop)
    assert jobs(daemon, "folder renewal") > 0 and lookups(daemon, "kernel") == 0
