"""Listings beside a mount that hangs."""

from fetchers import let_changes_show
from harness import write_file
from test_mounts import hung, mounts, slowfs  # noqa: F401


def test_a_hung_mount_point_does_not_hold_up_its_folder(phased, root, mounts):  # noqa: F811
    write_file(root / "data/a", "a")
    mount = mounts.slow(root / "data/remote")
    daemon = phased("--listing", "--workers", 1, prefix=mounts.enter)
    with hung(mount):
        let_changes_show()
        entries = daemon.get("/data/?format=json").json()["entries"]
        assert [entry["href"] for entry in entries] == ["remote/", "a"]
