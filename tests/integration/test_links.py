"""Where symbolic links may lead, and what the log says of those that may not."""

import os
from concurrent.futures import ThreadPoolExecutor

import pytest

from fetchers import let_changes_show
from harness import write_file


def test_odd_links_inside_the_root(phased, root):
    write_file(root / "a/b/file", "content")
    links = {
        "a/b/up": "../../a/./b//file",
        "a/b/self": ".",
        "a/parent": "..",
        "slash": "a/b/",
        "chain": "slash/self/up",
        "around": f"../{root.name}/a/b/file",
        "through": "slash/../b/file",
        "loop": "loop",
        "file-as-folder": "a/b/file/",
        "above": "a/../..",
        "dangling": "a/none",
    }
    for name, target in links.items():
        os.symlink(target, root / name)
    daemon = phased()
    for path in (
        "a/b/up",
        "a/b/self/self/file",
        "a/parent/slash/file",
        "chain",
        "around",
        "through",
    ):
        assert daemon.get(f"/{path}").text == "content", path
    for path in ("loop", "file-as-folder", f"above/{root.name}/a/b/file", "dangling", "chain/x"):
        assert daemon.get(f"/{path}").status == 404, path


def test_links_to_allows_one_folder_and_no_more(phased, root, folder):
    write_file(folder / "common-1/lib/a.js", "one")
    write_file(folder / "common-2/lib/a.js", "two")
    write_file(folder / "common-secret/a.js", "secret")
    write_file(root / "own.js", "own")
    (folder / "common").symlink_to("common-1")
    (folder / "common-1/back.js").symlink_to(root / "own.js")
    (folder / "common-1/on.js").symlink_to("../common-secret/a.js")
    for name, target in {
        "a.js": "../common/lib/a.js",
        "all": folder / "common",
        "old.js": folder / "common-1/lib/a.js",
        "secret.js": folder / "common-secret/a.js",
        "parent": folder,
    }.items():
        (root / name).symlink_to(target)
    daemon = phased("--links-to", folder / "common")
    served = {"/a.js": "one", "/all/lib/a.js": "one", "/old.js": "one", "/all/back.js": "own"}
    assert {path: daemon.get(path).text for path in served} == served
    for path in ("/secret.js", "/all/on.js", "/parent/common/lib/a.js", "/parent/"):
        assert daemon.get(path).status == 404, path
    (folder / "next").symlink_to("common-2")
    (folder / "next").replace(folder / "common")
    let_changes_show()
    assert (daemon.get("/a.js").text, daemon.get("/old.js").status) == ("two", 404)


def test_a_folder_swapped_with_a_link_during_lookups_shows_nothing_outside(phased, root, folder):
    """Each request names a new file, so that none is answered from the cache."""
    shared, count = folder / "shared", 500
    for number in range(count):
        write_file(folder / f"outside/{number}", "secret")
        for top in (root, shared):
            write_file(top / f"real/{number}", "public")
    for top in (root, shared):
        (top / "link").symlink_to(os.path.relpath(folder / "outside", top))
    (root / "shared").symlink_to(shared)
    daemon = phased("--links-to", shared)

    def ask():
        with daemon.connect() as connection:
            return [
                connection.get(f"{prefix}/swapped/{number}")
                for number in range(count)
                for prefix in ("", "/shared")
            ]

    with ThreadPoolExecutor(1) as pool:
        asking = pool.submit(ask)
        while not asking.done():
            for top in (root, shared):
                for name in ("real", "link"):
                    os.rename(top / name, top / "swapped")
                    os.rename(top / "swapped", top / name)
    assert {response.text for response in asking.result() if response.status != 404} <= {"public"}
    assert daemon.get("/shared/real/0").text == "public"


def test_the_log_names_refused_links_without_a_flood(phased, root, folder):
    write_file(folder / "outside/file", "secret")
    (root / "out").symlink_to(folder / "outside")
    (root / "file").symlink_to("../outside/file")
    daemon = phased("--workers", 1)
    for _ in range(3):
        assert daemon.get("/file").status == 404
        let_changes_show()
    for number in range(40):
        assert daemon.get(f"/out/{number}").status == 404
    daemon.stop()
    assert (
        daemon.log.count(f"link {root}/file leads outside the root, to {folder}/outside/file") == 1
    )
    assert daemon.log.count(f"link {root}/out leads outside the root, to {folder}/outside;") == 1


@pytest.mark.parametrize(
    ("closed", "reason"), [("docs/file", "read it"), ("docs", "enter a folder on the way to it")]
)
def test_the_log_says_why_a_file_is_forbidden(phased, root, closed, reason):
    write_file(root / "docs/file", "content")
    (root / closed).chmod(0)
    daemon = phased()
    assert daemon.get("/docs/file").status == 403
    (root / closed).chmod(0o755)
    daemon.wait_for_log(f"{root}/docs/file: Permission denied")
    daemon.wait_for_log(f"may not {reason}")
