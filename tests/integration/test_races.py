"""Everything at once on several workers. `make check-tsan` looks for data races in it."""

from harness import wait_until
from traffic import PROTOCOLS, Site, Traffic


def test_requests_scrapes_deploys_and_reloads_at_once(phased, folder, writable, certificate):
    site = Site(folder)
    daemon = phased(
        *("--workers", 4, "--root", site.link, "--cache-size", "1M"),
        *("--access-log", writable / "access.log", "--stall-threshold", "200ms"),
        tls=certificate,
    )
    wanted = dict.fromkeys(PROTOCOLS, 300) | {"resets": 20, "scrapes": 20}
    wanted |= {"deploys": 6, "reloads": 10}
    with Traffic(daemon, site, pause=0.1) as traffic:
        wait_until(
            lambda: traffic.failures or all(traffic.counts[n] >= wanted[n] for n in wanted),
            timeout=120,
        )
    metrics = daemon.metrics()
    assert all(count for _, count in metrics.select("phased_http_connections_total"))
    assert metrics.sum("phased_reloads_total", result="failed") == 0
