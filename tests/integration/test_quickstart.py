"""`contrib/quickstart run`, in a copy of the tree whose build is the one under test."""

import re
import shlex
import shutil

import pytest

from harness import HOST, PHASED, SOURCE, Daemon, run, write_file

TOKEN = "0123456789abcdef0123456789abcdef"


@pytest.fixture
def quickstart(folder):
    """Starts the script. Its tree needs no package, and has nothing left to build."""
    write_file(folder / "contrib/packages", "build bash\n")
    write_file(folder / "configure", "")
    write_file(folder / "build/Makefile", "all:\n")
    (folder / "build/phased").symlink_to(PHASED)
    script = shutil.copy(SOURCE / "contrib/quickstart", folder / "contrib")
    command = [script, "run", "--workers=1", f"--listen={HOST}:0"]
    return lambda *flags: Daemon([*command, *flags], env={"CONFIGURE_FLAGS": ""})


def allows_scenarios(daemon):
    return daemon.admin("/scenario/examples", {"Authorization": f"Bearer {TOKEN}"}).json()[
        "allowed"
    ]


def test_it_allows_scenarios_and_prints_commands_and_links_that_work(quickstart):
    with quickstart("--admin", f"{HOST}:0") as daemon:
        assert allows_scenarios(daemon)
        link = daemon.wait_for_log(r"The visualiser is at (\S+)")[1]
        assert link == f"http://{daemon.admin_address}/visualiser"
        assert f'href="{link}"' in daemon.get("/").text
        assert daemon.admin("/visualiser").status == 200
        command = daemon.wait_for_log(r"wrk -t.*")[0]
        assert command.endswith(daemon.url())
        load = run(*shlex.split(re.sub(r"-d\w+", "-d1s", command)))
        assert load.returncode == 0 and daemon.metrics().sum("phased_http_requests_total") > 1
    assert "phased: stopped" in daemon.log


def test_it_leaves_scenarios_off_unless_it_knows_that_admin_is_on_loopback(quickstart, folder):
    token = write_file(folder / "token", TOKEN)
    config = write_file(folder / "phased.conf", f"admin = {HOST}:0\n")
    for flags in (
        ["--admin=0.0.0.0:0", "--admin-token-file", token],
        ["--admin", "0.0.0.0:0", "--admin-token-file", token],
        ["--admin", f"{HOST}:0", "--allow-scenarios", "off"],
        ["-c", config],
    ):
        with quickstart(*flags) as daemon:
            assert not allows_scenarios(daemon), flags
