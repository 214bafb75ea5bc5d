"""Listings beside a mount that hangs, and of one that is slow."""

from fetchers import let_changes_show
from harness import wait_until, write_file
from injector import Injector
from test_mounts import answer, ask, hung, mounts, slowfs  # noqa: F401


def test_a_hung_mount_point_does_not_hold_up_its_folder(phased, root, mounts):  # noqa: F811
    write_file(root / "data/a", "a")
    mount = mounts.slow(root / "data/remote")
    daemon = phased("--listing", "--workers", 1, prefix=mounts.enter)
    with hung(mount):
        let_changes_show()
        entries = daemon.get("/data/?format=json").json()["entries"]
        assert [entry["href"] for entry in entries] == ["remote/", "a"]


def test_a_slow_listing_is_no_hang_while_it_moves(phased, root, folder, mounts):  # noqa: F811
    log = folder / "round-trips"
    mounts.slow(root / "slow", delay_ms=5, log=log)
    injector = Injector(folder)
    daemon = phased("--listing", "--workers", 1, prefix=mounts.enter, env=injector.env)

    def examined():
        return log.read_text().count(".bin")

    waiting = []
    for _ in range(4):
        waiting.append(ask(daemon, "/slow/?format=json"))
        wanted = min(examined() + 40, 300)
        wait_until(lambda wanted=wanted: examined() >= wanted)
        if wanted < 300:
            injector.control.uptime_shift += 6
    waiting.append(ask(daemon, "/slow/?format=json"))
    assert [len(answer(client).json()["entries"]) for client in waiting] == [300] * 5
