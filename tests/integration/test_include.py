"""A config in several files."""

import signal

import pytest

from harness import PHASED, run, wait_until, write_file


def test_included_files_add_sites_and_settings(phased, folder):
    write_file(phased.root / "index.html", "default")
    write_file(folder / "sites/a/index.html", "a")
    write_file(folder / "sites/b/index.html", "b")
    write_file(folder / "common.conf", "header = X-Common: 1\n")
    write_file(
        folder / "sites/a.conf",
        "\ufeff[site a.test]\r\ninclude = ../common.conf\r\nroot = a\r\n",
    )
    config = "include = sites/*.conf\ninclude = sites/*.none\nheader = X-After: 1\n"
    daemon = phased(config=config)

    def outcome(host):
        response = daemon.get("/", {"Host": host})
        return response.text, response.headers["X-Common"], response.headers["X-After"]

    assert outcome("a.test") == ("a", "1", "1")
    assert outcome("b.test") == ("default", None, "1")
    write_file(folder / "sites/b.conf", "[site b.test]\nroot = b\n")
    daemon.signal(signal.SIGHUP)
    wait_until(lambda: outcome("b.test") == ("b", None, "1"))


def test_files_are_read_in_order_of_name_in_any_folder(phased, folder):
    for name in ("20", "10", "30"):
        write_file(folder / f"odd [1]*/rules/{name}", f"redirect = /a /{name}\n")
    (folder / "odd [1]*/rules/00").mkdir()
    daemon = phased("-c", write_file(folder / "odd [1]*/main.conf", "include = rules/*\n"))
    assert daemon.get("/a").headers["Location"] == "/10"


@pytest.mark.parametrize(
    ("included", "line", "cause"),
    [
        ("\nwrokers = 1", "include = b.inc", "b.inc:2: unknown setting"),
        ("\nworkers = 0", "include = b.inc", "b.inc:2: workers: it must be"),
        ("workers = 1", "include = b.inc\nworkers = 2", "already set on line 1 of "),
        ("workers = 1", "[site a]\nroot = .\ninclude = b.inc", "it applies to the whole server"),
        ("", "include = absent.conf", "a.conf:1: include: cannot read"),
        ("", "include = absent/*.conf", "No such file or directory"),
        ("", "include = .", "Is a directory"),
        ("", "include = *.conf", "a.conf include itself?"),
        ("#\n" * 800_000, "include = b.inc\n" * 3, "the config is larger than 4 MiB"),
        ("", "include = b.inc\n" * 20_001, "more than 20000 files"),
    ],
    ids=lambda text: text[:30],
)
def test_errors_name_the_file(folder, included, line, cause):
    write_file(folder / "b.inc", included)
    result = run(PHASED, "--check", "-c", write_file(folder / "a.conf", line))
    assert result.returncode == 2
    assert cause in result.stderr


def test_it_is_no_flag():
    assert "belongs in a config file" in run(PHASED, "--check", "--include", "a").stderr
