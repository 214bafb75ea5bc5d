"""The files in contrib/prometheus and contrib/grafana, against a real Prometheus."""

import json
import math
import re
import shutil
from urllib.parse import urlencode

import pytest

from harness import HOST, SOURCE, Connection, Process, free_port, run, wait_until, write_file

pytestmark = pytest.mark.skipif(not shutil.which("promtool"), reason="needs prometheus")

CONFIGS = SOURCE / "contrib/prometheus"
GRAFANA = json.loads((SOURCE / "contrib/grafana/phased.json").read_text())
VARIABLES = {"$job": "phased", "$instance": ".+", "$__rate_interval": "1m"}
# Moves the figures that requests alone would leave at rest.
EXERCISE = "setTimeout 1\n  busy 60\nqueueWork 1\n"


class Prometheus(Process):
    """Runs the shipped configuration, changed only in its target and its pace."""

    def __init__(self, folder, target):
        configs = shutil.copytree(CONFIGS, folder / "prometheus", copy_function=shutil.copyfile)
        configs.chmod(0o755)
        text = (configs / "prometheus.yml").read_text()
        config = write_file(
            configs / "prometheus.yml",
            text.replace("127.0.0.1:8081", target).replace("15s", "500ms"),
        )
        self.port = free_port()
        flags = {
            "config.file": config,
            "storage.tsdb.path": configs / "data",
            "web.listen-address": f"{HOST}:{self.port}",
        }
        super().__init__(["prometheus", *(f"--{name}={flags[name]}" for name in flags)])

    def api(self, path, **parameters):
        with Connection(self.port) as connection:
            response = connection.get(f"/api/v1/{path}?{urlencode(parameters)}")
        assert response.status == 200, (parameters, response.text)
        return response.json()["data"]

    def query(self, expression):
        return self.api("query", query=expression)["result"]


def expand(query):
    for name, value in VARIABLES.items():
        query = query.replace(name, value)
    return query


@pytest.fixture(scope="module")
def prometheus(module_phased, certificate):
    write_file(module_phased.root / "a.txt", "hello")
    daemon = module_phased("--workers", 2, "--allow-scenarios", tls=certificate)
    with Prometheus(module_phased.folder, daemon.admin_address) as server:
        server.wait_for_log("Server is ready to receive web requests")
        for scrapes in (1, 2):
            assert daemon.get("/a.txt").status == 200
            assert daemon.admin("/scenario", body=EXERCISE).status == 200
            seen = f"sum(phased_http_requests_total) >= {scrapes}"
            stalled = f"sum(phased_stalls_total) >= {scrapes}"
            wait_until(lambda both=f"{seen} and {stalled}": server.query(both), "a scrape")
        yield server


def test_promtool_accepts_the_config_and_the_rules_pass_their_tests():
    for command in (["check", "config", "prometheus.yml"], ["test", "rules", "rules-test.yml"]):
        result = run("promtool", *command, cwd=CONFIGS)
        assert result.returncode == 0, result.stdout + result.stderr


def test_every_alert_is_seen_to_fire():
    alerts = re.findall(r"- alert: (\w+)", (CONFIGS / "phased-alerts.yml").read_text())
    tested = re.findall(r"- alertname: (\w+)", (CONFIGS / "rules-test.yml").read_text())
    assert alerts and set(alerts) == set(tested)


def test_every_rule_reads_series_that_the_daemon_exports(prometheus):
    rules = [rule for group in prometheus.api("rules")["groups"] for rule in group["rules"]]
    assert {rule["type"] for rule in rules} == {"recording", "alerting"}
    for rule in rules:
        names = re.findall(r"[\w:]*(?:phased|process)_[\w:]+|\bup\b", rule["query"])
        assert names, rule
        for name in names + ([rule["name"]] if rule["type"] == "recording" else []):
            wait_until(lambda name=name: prometheus.query(name), name)


def test_every_grafana_query_gives_numbers_and_its_legend_labels(prometheus):
    targets = [target for panel in GRAFANA["panels"] for target in panel.get("targets", [])]
    assert len(targets) >= 20
    for target in targets:
        series = wait_until(lambda t=target: prometheus.query(expand(t["expr"])), target["expr"])
        for one in series:
            assert math.isfinite(float(one["value"][1])), target
            assert set(re.findall(r"{{(\w+)}}", target["legendFormat"])) <= set(one["metric"])


def test_grafana_variables_find_the_daemon(prometheus, module_phased):
    found = {}
    for variable in GRAFANA["templating"]["list"]:
        if match := re.fullmatch(r"label_values\((.*), (\w+)\)", variable["query"]):
            selector = {"match[]": expand(match[1])}
            found[variable["name"]] = prometheus.api(f"label/{match[2]}/values", **selector)
    assert found == {"job": ["phased"], "instance": [module_phased.daemons[0].admin_address]}
