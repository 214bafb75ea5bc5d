"""Three instances behind HAProxy, watched by Prometheus, with the files that contrib/ ships."""

import contextlib
import shutil
import signal

import pytest

from harness import HOST, SOURCE, Connection, Process, Wrk, free_port, wait_until, write_file
from test_prometheus import Prometheus

HAPROXY = shutil.which("haproxy") or shutil.which("haproxy", path="/usr/sbin")

pytestmark = pytest.mark.skipif(
    not HAPROXY or not shutil.which("prometheus"), reason="needs haproxy and prometheus"
)


def replace_each(text, replacements):
    for old, new in replacements.items():
        assert old in text
        text = text.replace(old, new)
    return text


def answers(port):
    with contextlib.suppress(ConnectionRefusedError), Connection(port) as connection:
        return connection.get("/").status == 200


class Instance:
    """A daemon that keeps its ports across restarts, set up as haproxy.cfg asks."""

    def __init__(self, phased):
        self.phased = phased
        self.port = free_port()
        self.admin_port = free_port()
        self.start()

    def start(self):
        self.daemon = self.phased(
            *("--listen", f"{HOST}:{self.port} proxy-protocol"),
            *("--admin", f"{HOST}:{self.admin_port}"),
            *("--stop-delay", "2s", "--workers", 1, "--allow-scenarios"),
        )

    def has_served(self):
        return self.daemon.metrics().sum("phased_http_requests_total", code=200) > 0


def start_haproxy(folder, port, fleet):
    addresses = {"bind :80": f"bind {HOST}:{port}"}
    for number, instance in enumerate(fleet, 1):
        shipped = f"192.0.2.{number}:8080 port 8081"
        addresses[shipped] = f"{HOST}:{instance.port} port {instance.admin_port}"
    config = replace_each((SOURCE / "contrib/haproxy/haproxy.cfg").read_text(), addresses)
    return Process([HAPROXY, "-db", "-n", 500, "-f", write_file(folder / "haproxy.cfg", config)])


def value_of(prometheus, expression):
    """The one value of a PromQL expression, or 0 while there is none."""
    (series,) = prometheus.query(f"({expression}) or on () vector(0)")
    return float(series["value"][1])


def restart_each_under_load(fleet, haproxy, port):
    wait_until(lambda: answers(port), "HAProxy")
    with Wrk(f"http://{HOST}:{port}/", seconds=90, connections=8) as load:
        for number, instance in enumerate(fleet, 1):
            wait_until(instance.has_served, "load on the old instance")
            instance.daemon.stop()
            # It was taken out because /readyz said so, and not because it had gone.
            haproxy.wait_for_log(rf"phased{number} is DOWN, reason: Layer7 wrong status, code: 503")
            instance.start()
            wait_until(instance.has_served, "load on the new instance")
        load.stop().assert_clean()


def test_rolling_restart_loses_no_request_and_lag_is_merged(phased, root, folder):
    write_file(root / "index.html", "hello")
    fleet = [Instance(phased) for _ in range(3)]
    front = free_port()
    with Prometheus(folder, '", "'.join(one.daemon.admin_address for one in fleet)) as prometheus:
        haproxy = start_haproxy(folder, front, fleet)
        try:
            restart_each_under_load(fleet, haproxy, front)
        finally:
            haproxy.stop(expected_status=-signal.SIGTERM)

        # One instance is held up for 2 s. That is over 1% of the fleet's time, so it sets the p99.
        prometheus.wait_for_log("Server is ready")
        wait_until(lambda: value_of(prometheus, "sum(up)") == 3, "three instances in Prometheus")
        assert fleet[0].daemon.admin("/scenario", body="busy 2000").status == 200
        p99 = "job:phased_loop_lag_seconds:p99_5m"
        assert wait_until(lambda: value_of(prometheus, f"{p99} > 0.25"), "the fleet's lag") < 5
        assert value_of(prometheus, "count(instance:phased_loop_lag_seconds:p99_5m)") == 3

    for instance in fleet:
        instance.daemon.signal(signal.SIGTERM)  # together, so that the stop delays overlap
    for instance in fleet:
        assert instance.daemon.wait() == 0
