"""A second opinion on framing: `make check-node-framing`.

Generated request streams go to phased and to Node's HTTP server. Each request has a target of its
own, and its content holds decoys that look like requests. So a server that ends a request anywhere
else answers a different target next, or none. FRAMING_SEED and FRAMING_STREAMS vary the run.
"""

import contextlib
import os
import random
import socket
from collections import Counter
from pathlib import Path

from harness import Connection, Process, write_file

SEED = int(os.environ.get("FRAMING_SEED", "1"))
STREAMS = int(os.environ.get("FRAMING_STREAMS", "2000"))
TARGETS = 64

ODD_LENGTHS = ["+{}", "0{}", "{} ", "\t{}", "{0}, {0}", "{}.0", "0x{}", "-{}", "{} 1", "", "{}\v"]
ODD_CODINGS = [
    *("Chunked", "chunked ", "\tchunked", "chunked,", ",chunked", "gzip, chunked", "identity"),
    *("chunked, gzip", "chunked, chunked", "xchunked", '"chunked"', "chunked;q=1", ""),
]
ODD_FIELDS = ["{}:{}", "{} : {}", " {}: {}", "{}:\r\n {}", "X: y\n{}: {}", "X: y\r{}: {}"]
ODD_SIZES = ["{:X}", "00{:x}", "{:x} ", "{:x};a", "{:x};a=b;c", '{:x};a="b;\\""', "{:x} ;a"]
BAD_SIZES = ["0x{:x}", "+{:x}", " {:x}", '{:x};a="\n"', "{:x};\n", "1000000000000000{:x}"]
ODD_ENDS = ["\n", "\r", "\r\r\n", "", "\r\n\r\n"]
EXTRA_FIELDS = [
    *("Connection: keep-alive", "Connection: close", "Connection: x, close", "TE: chunked"),
    *("Expect: 100-continue", "Content_Length: 3", "Content-Lengths: 3", "Trailer: A"),
]


class Generator:
    def __init__(self, seed):
        self.rng = random.Random(seed)
        self.oddness = self.rng.choice([0, 0.02, 0.1])
        self.targets = iter(range(TARGETS))

    def pick(self, usual, odd):
        return self.rng.choice(odd) if self.rng.random() < self.oddness else usual

    def end(self):
        return self.rng.choice(ODD_ENDS) if self.rng.random() < self.oddness / 8 else "\r\n"

    def field(self, name, value):
        name = self.pick(name, [name.lower(), name.upper()])
        return self.pick("{}: {}", ODD_FIELDS).format(name, value) + self.end()

    def content(self):
        decoy = f"GET /{next(self.targets)} HTTP/1.1\r\nHost: h\r\n\r\n"
        return self.rng.choice([decoy, "0\r\n\r\n" + decoy, "\r\n" + decoy, "x", decoy[:-2]])

    def chunks(self):
        text = ""
        for content in [*(self.content() for _ in range(self.rng.randrange(4))), ""]:
            size = self.pick(self.rng.choice(["{:x}"] * 12 + ODD_SIZES), BAD_SIZES)
            text += size.format(len(content)) + self.end() + content
            if not content:
                text += self.pick("", ["A: b\r\n", "Content-Length: 40\r\n", "A\r\n", " b\r\n"])
            text += self.end()
        return text

    def request(self):
        method = self.pick("GET", ["HEAD", "POST", "PUT", "get"])
        version = self.pick("1.1", ["1.0"])
        line = f"{method} /{next(self.targets)} HTTP/{version}{self.end()}"
        framing = self.pick(self.rng.choice(["", "L", "C"]), ["LC", "LL", "CC"])
        content = self.chunks() if "C" in framing else self.content() if framing else ""
        fields = [self.field("Host", "h"), self.pick("", [f"{f}\r\n" for f in EXTRA_FIELDS])]
        for kind in framing:
            if kind == "C":
                fields.append(self.field("Transfer-Encoding", self.pick("chunked", ODD_CODINGS)))
            else:
                length = self.pick(len(content), [0, 5, len(content) + 1])
                fields.append(
                    self.field("Content-Length", self.pick("{}", ODD_LENGTHS).format(length))
                )
        self.rng.shuffle(fields)
        return self.pick("", ["\r\n", "\n", " "]) + line + "".join(fields) + self.end() + content

    def stream(self):
        """In pieces, as they are to be sent."""
        text = "".join(self.request() for _ in range(self.rng.randint(2, 6)))
        cuts = [0, *sorted(self.rng.sample(range(len(text)), 3)), len(text)]
        return [text[start:end] for start, end in zip(cuts, cuts[1:], strict=False)]


def exchange(port, pieces):
    """The heads of the responses. No content here looks like a head."""
    with Connection(port) as connection:
        with contextlib.suppress(OSError):
            for piece in pieces:
                connection.send(piece)
            connection.socket.shutdown(socket.SHUT_WR)
        responses = connection.read_to_end().decode().split("HTTP/1.1 ")[1:]
    return [response for response in responses if not response.startswith("100")]


def accepted(responses, statuses):
    """The targets answered before the first refusal. A 404 or 405 does not tell which: None."""
    targets = []
    for response in responses:
        if response[:3] not in statuses:
            break
        named = response.partition("X-Target: ")[2].partition("\r")[0] if response[0] == "2" else ""
        targets.append(named.removeprefix("%2F") or None)
    return targets


def test_both_end_each_request_at_the_same_byte(phased, root):
    for number in range(TARGETS):
        write_file(root / str(number), "")
    daemon = phased(config="".join(f"header = /{n} X-Target: {n}\n" for n in range(TARGETS)))
    tally = Counter()
    with Process(["node", Path(__file__).with_name("framing_server.cjs")]) as node:
        node_port = int(node.wait_for_log(r"port (\d+)")[1])
        for number in range(STREAMS):
            pieces = Generator(f"{SEED}/{number}").stream()
            ours = accepted(exchange(daemon.port, pieces), {"200", "404", "405"})
            theirs = accepted(exchange(node_port, pieces), {"200"})
            for our, their in zip(ours, theirs, strict=False):
                assert our in (their, None), f"{ours} against Node's {theirs} for {pieces}"
                tally["requests compared"] += our is not None
            tally["streams that phased ended first"] += len(ours) < len(theirs)
            tally["streams that Node ended first"] += len(ours) > len(theirs)
    print(dict(tally))
    assert tally["requests compared"] > 2 * STREAMS
