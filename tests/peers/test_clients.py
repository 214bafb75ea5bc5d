"""Real clients fetch a real documentation site, byte for byte: `make check-clients`.

The site is Debian's python3-doc, unless SITE names another folder with an index.html.
"""

import base64
import hashlib
import json
import os
import re
import shutil
from pathlib import Path
from urllib.parse import quote

import pytest

from harness import IS_ROOT, Process, run, wait_until, write_file

SITE = Path(os.environ.get("SITE", "/usr/share/doc/python3-doc/html"))
PROTOCOLS = {  # curl's flag, and whether it needs TLS
    "http/1.0": ("--http1.0", False),
    "http/1.1": ("--http1.1", False),
    "https/1.0": ("--http1.0", True),
    "https/1.1": ("--http1.1", True),
    "h2": ("--http2", True),
}


def read_tree(folder):
    paths = (path for path in folder.rglob("*") if path.is_file())
    return {str(path.relative_to(folder)): path.read_bytes() for path in paths}


@pytest.fixture(scope="module")
def files(module_phased):
    """Copied, because a package's links lead out of the root."""
    hidden = shutil.ignore_patterns(".*")
    shutil.copytree(SITE, module_phased.root, ignore=hidden, dirs_exist_ok=True)
    found = read_tree(module_phased.root)
    assert "index.html" in found
    return found


@pytest.fixture(scope="module")
def daemon(module_phased, certificate, files):
    return module_phased(tls=certificate)


def urls(daemon, names, tls):
    return [daemon.url(f"/{quote(name)}", tls) for name in names]


def succeed(*command, **options):
    result = run(*command, timeout=300, **options)
    assert result.returncode == 0, result.stderr[-2000:]
    return result.stdout


def assert_same(fetched, files):
    assert [name for name in files if fetched.get(name) != files[name]] == []


@pytest.mark.parametrize("protocol", PROTOCOLS)
def test_curl(daemon, certificate, files, folder, protocol):
    flag, tls = PROTOCOLS[protocol]
    pairs = zip(urls(daemon, files, tls), files, strict=True)
    versions = succeed(
        *("curl", "-fsS", flag, "--cacert", certificate.cert, "--parallel", "--create-dirs"),
        *("-w", "%{http_version}\n", "--config", "-"),
        input="".join(f'url = "{url}"\noutput = "{name}"\n' for url, name in pairs),
        cwd=folder,
    )
    assert set(versions.split()) == {"2" if protocol == "h2" else "1.1"}
    assert_same(read_tree(folder), files)


@pytest.mark.parametrize("protocol", PROTOCOLS)
def test_curl_resumes(daemon, certificate, files, folder, protocol):
    flag, tls = PROTOCOLS[protocol]
    name = max(files, key=lambda name: len(files[name]))
    have = len(files[name]) // 3
    partial = write_file(folder / "partial", files[name][:have])
    outcome = succeed(
        *("curl", "-fsS", flag, "--cacert", certificate.cert, "-C", "-", "-o", partial),
        *("-w", "%{http_code} %{size_download}", *urls(daemon, [name], tls)),
    )
    assert outcome == f"206 {len(files[name]) - have}"
    assert partial.read_bytes() == files[name]


@pytest.mark.parametrize("tls", [False, True], ids=["http/1.1", "https/1.1"])
def test_wget(daemon, certificate, files, folder, tls):
    succeed(
        *("wget", "-nv", "--tries=1", "-x", "-nH", "--ca-certificate", certificate.cert, "-i", "-"),
        input="\n".join(urls(daemon, files, tls)),
        cwd=folder,
    )
    assert_same(read_tree(folder), files)


def test_nghttp(daemon, certificate, files, folder):
    """Streams would interleave on its output, so it gets one file at a time."""
    output = folder / "output"
    trust = {"SSL_CERT_FILE": str(certificate.cert)}
    for url, name in zip(urls(daemon, files, True), files, strict=True):
        succeed("sh", "-c", 'nghttp "$1" > "$2"', "sh", url, output, env=trust)
        assert output.read_bytes() == files[name], name


@pytest.mark.parametrize(
    ("tls", "flags"),
    [(False, ["--h1"]), (True, ["--h1"]), (True, []), (True, ["-w", "14", "-W", "16"])],
    ids=["http/1.1", "https/1.1", "h2", "h2 with small windows"],
)
def test_h2load(daemon, files, folder, tls, flags):
    """It keeps no content, so this compares the exact number of bytes."""
    listed = write_file(folder / "urls", "\n".join(urls(daemon, files, tls)))
    count = 4 * len(files)
    output = succeed("h2load", *flags, "-c4", "-m16", f"-n{count}", "-i", listed)
    assert f"{count} succeeded, 0 failed" in output, output
    # It counts an HTTP/1.1 status twice when two of its reads share the reason phrase.
    assert " 2xx, 0 3xx, 0 4xx, 0 5xx" in output, output
    assert f"({4 * sum(map(len, files.values()))}) data" in output
    assert ("Application protocol: h2" in output) == ("--h1" not in flags)


FETCHING_PAGE = """<!doctype html><script type="module">
const names = %s;
const digests = {};
performance.setResourceTimingBufferSize(1e6);
async function work() {
  for (let name; (name = names.pop()); ) {
    const content = await (await fetch(encodeURI(name))).arrayBuffer();
    const digest = new Uint8Array(await crypto.subtle.digest("SHA-256", content));
    digests[name] = btoa(String.fromCharCode(...digest));
  }
}
await Promise.all(Array.from({ length: 16 }, work));
const protocols = performance.getEntriesByType("resource").map((entry) => entry.nextHopProtocol);
console.log("RESULT", btoa(JSON.stringify({ digests, protocols })), "END");
</script>"""


def base64_digest(content):
    return base64.b64encode(hashlib.sha256(content).digest()).decode()


def chromium(folder, certificate):
    key = succeed("openssl", "pkey", "-in", certificate.key, "-pubout")
    key_digest = base64_digest(base64.b64decode("".join(key.splitlines()[1:-1])))
    return [
        *("chromium", "--headless", "--disable-gpu", "--disable-quic", "--no-first-run"),
        *("--disable-background-networking", "--disable-component-update", "--disable-sync"),
        *("--no-proxy-server", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"),
        f"--user-data-dir={folder}/profile",
        f"--ignore-certificate-errors-spki-list={key_digest}",
        *(["--no-sandbox"] if IS_ROOT else []),
    ]


@pytest.mark.parametrize(
    ("tls", "flags", "protocol"),
    [(False, [], "http/1.1"), (True, ["--disable-http2"], "http/1.1"), (True, [], "h2")],
    ids=["http/1.1", "https/1.1", "h2"],
)
def test_chromium(module_phased, daemon, certificate, files, folder, tls, flags, protocol):
    page = write_file(
        module_phased.root / "fetch-all.html", FETCHING_PAGE % json.dumps(list(files))
    )
    url = daemon.url(f"/{page.name}", tls)
    with Process(
        [*chromium(folder, certificate), *flags, "--enable-logging=stderr", url]
    ) as browser:
        found = wait_until(lambda: re.search(r"RESULT (\S+) END", browser.log), "the page", 300)
    result = json.loads(base64.b64decode(found[1]))
    assert set(result["protocols"]) == {protocol}
    assert_same(result["digests"], {name: base64_digest(files[name]) for name in files})
