#!/usr/bin/env python3
"""Times a handler on libphased beside the same one on Node's http module, as race.py times files.

Set HANDLER to the program built from handler/phased.c. Needs wrk and nodejs.
"""

import argparse
import os
from pathlib import Path

import race
import servers

NODE_SERVICE = Path(__file__).with_name("handler") / "node.js"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--seconds", type=int, default=1)
    parser.set_defaults(split=False)
    args = parser.parse_args()
    servers.SERVERS["libphased"] = lambda p: [os.environ["HANDLER"], f"127.0.0.1:{p.port}"]
    servers.SERVERS["node"] = lambda p: ["node", str(NODE_SERVICE), str(p.port)]
    with race.workplace(1) as (work, root):
        for title in ("json", "stream?100", "stream?1000"):
            race.WORKLOADS[title] = race.Workload(f"/{title}", ("-c64",))
            costs = race.cpu_costs(title, ["libphased", "node"], args, work, root)
            print(f"{title}: lead {race.ratio(costs, 'node', 'libphased'):.2f}x over node")


if __name__ == "__main__":
    main()
