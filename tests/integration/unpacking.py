"""Compressing and unpacking with the codings' own command-line tools."""

import gzip
import random
import subprocess

SUFFIXES = {"br": ".br", "zstd": ".zst", "gzip": ".gz"}
TOOLS = {"br": "brotli", "zstd": "zstd"}


def _filter(data, *command):
    return subprocess.run(command, input=data, capture_output=True, check=True).stdout


def pack(data, coding, *options):
    if coding == "gzip":
        return gzip.compress(data, mtime=0)
    return _filter(data, TOOLS[coding], "-c", *(options or ["-5"]))


def unpack(data, coding):
    if coding is None:
        return data
    return gzip.decompress(data) if coding == "gzip" else _filter(data, TOOLS[coding], "-dc")


def plain_body(response):
    return unpack(response.body, response.headers["Content-Encoding"])


def prose(size, seed=1):
    """Text that compresses about as well as a script does, and better with more effort."""
    rng = random.Random(seed)
    words = [rng.randbytes(rng.randint(1, 5)).hex() for _ in range(300)]
    lines = [" ".join(rng.choices(words, k=rng.randint(2, 9))) + ";\n" for _ in range(1500)]
    return "".join(rng.choices(lines, k=size // 6 + 1 if size < 9999 else size // 25))[
        :size
    ].encode()
