#!/usr/bin/env python3
"""Runs a command under a seccomp filter. Usage: confine.py unit|docker|no-openat2 COMMAND...

unit        The SystemCallFilter= lines of phased.service, as systemd-analyze expands them, for
            the native architecture only, as the user nobody and with no new privileges.
docker      io_uring's calls give EPERM, as under Docker's default profile.
no-openat2  openat2 gives ENOSYS, as under systemd's RestrictSUIDSGID=.
"""

import ctypes
import errno
import os
import pwd
import re
import shutil
import subprocess
import sys
from collections.abc import Iterable
from pathlib import Path

UNIT = Path(__file__).resolve().parents[1] / "systemd/phased.service.in"
ALLOW, FAIL_WITH = 0x7FFF0000, 0x00050000  # SCMP_ACT_ALLOW and SCMP_ACT_ERRNO


def expand(names: Iterable[str], groups: dict[str, list[str]]) -> set[str]:
    calls: set[str] = set()
    for name in names:
        calls |= expand(groups[name], groups) if name.startswith("@") else {name}
    return calls


def allowed_by_unit() -> set[str]:
    text = subprocess.check_output(
        ["systemd-analyze", "syscall-filter"], text=True, stderr=subprocess.DEVNULL
    )
    blocks = (re.sub("#.*", "", block).split() for block in text.split("\n\n"))
    groups = {words[0]: words[1:] for words in blocks if words}
    allowed = expand(["@default"], groups)
    for denies, names in re.findall(r"^SystemCallFilter=(~?)(.*)", UNIT.read_text(), re.MULTILINE):
        calls = expand(names.split(), groups)
        allowed = allowed - calls if denies else allowed | calls
    return allowed


def load_filter(usual: int, action: int, calls: Iterable[str]) -> None:
    """As systemd and Docker do, through libseccomp, which also sets no_new_privs."""
    seccomp = ctypes.CDLL("libseccomp.so.2")
    seccomp.seccomp_init.restype = ctypes.c_void_p
    rules = ctypes.c_void_p(seccomp.seccomp_init(usual))
    for call in calls:
        number = seccomp.seccomp_syscall_resolve_name(call.encode())
        if number >= 0 and seccomp.seccomp_rule_add(rules, action, number, 0):
            raise SystemExit(f"cannot make a rule for {call}")
    if seccomp.seccomp_load(rules):
        raise SystemExit("cannot load the seccomp filter")


def main() -> None:
    if len(sys.argv) < 3 or sys.argv[1] not in ("unit", "docker", "no-openat2"):
        raise SystemExit(__doc__)
    kind, command = sys.argv[1], sys.argv[2:]
    program = os.open(shutil.which(command[0]) or command[0], os.O_RDONLY)  # while still root
    if kind == "unit":
        allowed, user = allowed_by_unit(), pwd.getpwnam("nobody")
        os.setgroups([])
        os.setgid(user.pw_gid)
        os.setuid(user.pw_uid)
        load_filter(FAIL_WITH | errno.EPERM, ALLOW, allowed)
    elif kind == "docker":
        calls = ["io_uring_setup", "io_uring_enter", "io_uring_register"]
        load_filter(ALLOW, FAIL_WITH | errno.EPERM, calls)
    else:
        load_filter(ALLOW, FAIL_WITH | errno.ENOSYS, ["openat2"])
    os.execve(program, command, os.environ)


if __name__ == "__main__":
    main()
