"""Each way to install gives a daemon and a library that work with the sources gone.

`make check-install` builds the tarball and the packages, then runs this.
"""

import os
import re
import shutil

import pytest

from harness import BUILD, HOST, SOURCE, Daemon, run, write_file

VERSION = re.search(r"AC_INIT\(\[phased\], \[(.*?)\]", (SOURCE / "configure.ac").read_text())[1]

PROGRAM = """
#include <phased/loop.h>
#include <stdio.h>

static void say(void *text)
{
    puts(text);
}

int main(void)
{
    ph_loop *loop;
    if (ph_loop_new(1, &loop) < 0 || ph_next_tick(loop, "say", say, "tick") < 0)
        return 1;
    int result = ph_loop_run(loop);
    ph_loop_free(loop);
    return result < 0;
}
"""


def must(*command, **options):
    result = run(*command, timeout=900, **options)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


def build_and_install(source, prefix):
    must("./configure", f"--prefix={prefix}", cwd=source)
    must("make", f"-j{os.cpu_count()}", "install", cwd=source, env={"MAKEFLAGS": ""})
    shutil.rmtree(source)
    return prefix


def from_tarball(folder):
    must("tar", "xf", BUILD / f"phased-{VERSION}.tar.gz", cwd=folder)
    return build_and_install(folder / f"phased-{VERSION}", folder / "prefix")


def from_clone(folder):
    if not (SOURCE / ".git").exists():
        pytest.skip("the sources are not a git checkout")
    must("git", "clone", SOURCE.as_uri(), folder / "clone")
    must("autoreconf", "-i", cwd=folder / "clone")
    return build_and_install(folder / "clone", folder / "prefix")


def from_packages(folder):
    """Unpacked, to leave this machine alone. `make check-systemd` installs them with dpkg."""
    for name in ("phased", "libphased0", "libphased-dev"):
        (package,) = (BUILD / "build-deb").glob(f"{name}_{VERSION}_*.deb")
        must("dpkg-deb", "--extract", package, folder / "system")
    return folder / "system/usr"


def check_daemon(prefix, folder):
    assert VERSION in must(prefix / "bin/phased", "--version")
    command = [prefix / "bin/phased", "--listen", f"{HOST}:0", "--admin", f"{HOST}:0"]
    with Daemon(command, cwd="/") as daemon:
        assert "phased" in daemon.get("/").text
        assert "<html" in daemon.admin("/").text
    site = write_file(folder / "site/index.html", "installed").parent
    with Daemon([*command, "--root", site], cwd="/") as daemon:
        assert daemon.get("/").text == "installed"
        assert must(prefix / "bin/phasectl", "stats", "--admin", daemon.admin_address)
    for page in ("phased", "phasectl", "phased.conf"):
        assert list(prefix.glob(f"share/man/man?/{page}.[0-9]*")), page


def check_library(prefix, folder):
    (pc_file,) = prefix.glob("lib/**/pkgconfig/phased.pc")
    libraries = pc_file.parents[1]
    places = []
    if "prefix=/usr\n" in pc_file.read_text():  # a package, unpacked somewhere else
        moved = {"includedir": prefix / "include", "libdir": libraries}
        places = [f"--define-variable={name}={moved[name]}" for name in moved]
    source = write_file(folder / "program.c", PROGRAM)

    shared = must("pkg-config", *places, "--cflags", "--libs", pc_file).split()
    must("cc", source, *shared, "-o", folder / "shared")
    assert must(folder / "shared", env={"LD_LIBRARY_PATH": str(libraries)}) == "tick\n"

    static = must("pkg-config", *places, "--cflags", "--libs", "--static", pc_file).split()
    static[static.index("-lphased")] = "-l:libphased.a"
    must("cc", source, *static, "-o", folder / "static")
    assert must(folder / "static") == "tick\n"


@pytest.mark.parametrize("install", [from_packages, from_tarball, from_clone])
def test_works_after_install(install, folder):
    prefix = install(folder)
    check_daemon(prefix, folder)
    check_library(prefix, folder)
