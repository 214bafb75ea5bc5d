"""Writes a sample of the history's present format, with rows in all but `usual` and `dropped`.

    PHASED_BUILD=build PYTHONPATH=tests/integration python3 tests/history/make_sample.py FOLDER

It needs root. Run it once for each new version, and keep the older samples.
"""

import json
import shutil
import sqlite3
import sys
import tempfile
import time
from contextlib import ExitStack, closing
from pathlib import Path

from harness import Launcher, make_certificate, run
from incidents import Callback, Disk, Down, Stage

target = Path(sys.argv[1])
with ExitStack() as stack:
    folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
    folder.chmod(0o777)
    launcher = stack.enter_context(Launcher(folder))
    stage = Stage(stack, launcher, folder / "state", make_certificate(folder))
    disk = Disk()
    disk.prepare(stage)
    script = (
        f"mount -t tmpfs tmpfs /srv && mkdir /srv/www && mount --rbind {launcher.root} /srv/www"
    )
    assert run(*stage.prefix, "sh", "-c", script).returncode == 0
    stage.workers, stage.flags = 2, ["--root", "/srv/www"]

    stage.start()
    time.sleep(5)
    disk.happen(stage, 2)
    time.sleep(7)
    print(stage.daemon.phasectl("why", "1m").stdout)
    stage.daemon.admin("/reload", body="")
    Down().happen(stage, 1)
    Callback().happen(stage, 1)
    causes = [found["cause"] for found in stage.why(0, time.time())["incidents"]]
    assert sorted(causes) == ["callback", "disk", "down"], "the machine is too busy"
    stage.end_traffic()
    stage.daemon.stop()

    target.mkdir(parents=True, exist_ok=True)
    shutil.copyfile(stage.state / "history.db", target / "history.db")

with closing(sqlite3.connect(f"file:{target}/history.db?immutable=1", uri=True)) as db:
    times = "strftime('%Y-%m-%dT%H:%M:%SZ', {} / 1000, 'unixepoch')"
    since, until = db.execute(
        f"SELECT {times.format('min(since)')}, {times.format('max(until)')} FROM runs"
    ).fetchone()
    expected = {
        "since": since,
        "until": until,
        "incidents": causes,
        "events": ["start", "reload", "crash", "start", "stop"],
        "stalls": db.execute("SELECT count(*) FROM stalls").fetchone()[0],
    }
(target / "expected.json").write_text(json.dumps(expected, indent=2) + "\n")
