"""Sites that only some clients may see: auth-file and allow, also behind a proxy."""

import base64
import signal
from contextlib import ExitStack

import pytest

from fetchers import fetcher, jobs, let_changes_show
from harness import PHASED, run, wait_until, write_file

TOKEN = "/.well-known/acme-challenge/token"
CONFIG = """
auth-file = users
listing = on
not-found = /404.html
redirect = /old /new
header = X-Robots-Tag: noindex
header = /assets/ Cache-Control: public, max-age=60, s-maxage=600, immutable
header = /assets/ CDN-Cache-Control: max-age=600
header = /assets/ X-Assets: yes
trusted-proxy = 127.0.0.1
[site open.test]
root = root
auth-file = off
[site office.test]
root = root
auth-file = off
allow = 192.0.2.0/24
allow = 2001:db8::/32
[site both.test]
root = root
allow = 192.0.2.0/24
https-redirect = 443
"""


def password_line(user, password, *flags):
    result = run("htpasswd", "-ni", *flags, user, input=password)
    assert result.returncode == 0, result.stderr
    return result.stdout.strip() + "\n"


def login(user, password):
    return {"Authorization": "Basic " + base64.b64encode(f"{user}:{password}".encode()).decode()}


def ask_without_waiting(connection, headers):
    lines = "".join(f"{name}: {value}\r\n" for name, value in headers.items())
    connection.send(f"GET / HTTP/1.1\r\nHost: localhost\r\n{lines}\r\n")


ANN = login("ann", "secret")


@pytest.fixture(scope="module")
def daemon(module_phased, certificate):
    for name in ("index.html", "404.html", "assets/a.js", TOKEN[1:]):
        write_file(module_phased.root / name, name)
    write_file(module_phased.folder / "users", password_line("ann", "secret", "-B"))
    return module_phased("--workers", 1, config=CONFIG, tls=certificate)


@pytest.fixture(params=["http", "h2"])
def fetch(daemon, request):
    with fetcher(daemon, request.param) as fetch:
        yield fetch


def without_date(response):
    return (
        response.status,
        response.body,
        [h for h in response.headers.items() if h[0].lower() != "date"],
    )


def test_a_password_opens_the_site(fetch):
    for _ in range(2):
        assert fetch("/", ANN).text == "index.html"
        assert fetch("/").status == 401
    assert fetch("/").headers["WWW-Authenticate"].startswith("Basic realm=")
    assert (
        fetch("/", {"Authorization": ANN["Authorization"].replace("Basic", "bASIC ")}).status == 200
    )
    assert [fetch(path, ANN).status for path in ("/old", "/absent", "/assets/")] == [301, 404, 200]
    assert fetch("/", {"Host": "open.test"}).status == 200


def test_wrong_credentials(fetch):
    pairs = [("ann", "secre"), ("ann", ""), ("Ann", "secret"), ("bob", "secret"), ("", "secret")]
    pairs += [("ann", "secret\0more"), ("ann", "x" * 2000)]
    texts = ["Basic", "Basic ====", "Basic !!!!", "Basic YW5u", "Basic YW5", "Bearer secret"]
    for headers in [login(*pair) for pair in pairs] + [{"Authorization": text} for text in texts]:
        assert fetch("/", headers).status == 401, headers


@pytest.mark.parametrize("host", ["localhost", "office.test"])
def test_nothing_is_revealed_before_the_check(fetch, host):
    fetch("/assets/a.js", ANN)
    refusal = without_date(fetch("/", {"Host": host}))
    assert refusal[0] == (401 if host == "localhost" else 403)
    paths = ["/assets/a.js", "/assets", "/assets/", "/absent", "/old", "/.git", "/a%2Fb", "/%zz"]
    for path in [*paths, f"{TOKEN}/../../../index.html", "/.well-known/acme-challenge"]:
        assert without_date(fetch(path, {"Host": host, "If-None-Match": "*"})) == refusal, path
    for method in ("OPTIONS", "DELETE"):
        assert without_date(fetch("/", {"Host": host}, method)) == refusal


@pytest.mark.parametrize("host", ["localhost", "office.test", "both.test"])
def test_acme_challenges_stay_open_and_show_nothing_else(fetch, host):
    assert fetch(TOKEN, {"Host": host}).text == TOKEN[1:]
    for path in (f"{TOKEN}-absent", "/.well-known/acme-challenge/", f"{TOKEN}%2F..%2F..%2F..%2F"):
        assert fetch(path, {"Host": host}).text == "Not Found", path


def test_shared_caches_are_told_not_to_keep_answers(fetch):
    script = fetch("/assets/a.js", ANN).headers
    assert script.get_all("Cache-Control") == ["private, max-age=60, immutable"]
    assert script["CDN-Cache-Control"] is None
    for path in ("/", "/absent", "/old", "/assets", "/assets/"):
        assert "private" in fetch(path, ANN).headers.get_all("Cache-Control"), path
    assert fetch("/", {**ANN, "If-None-Match": "*"}).headers["Cache-Control"] == "private"
    office = {"Host": "office.test", "X-Forwarded-For": "192.0.2.1"}
    assert fetch("/", office).headers["Cache-Control"] == "private"
    assert "public" in fetch("/assets/a.js", {"Host": "open.test"}).headers["Cache-Control"]


def test_allow_goes_by_the_client_behind_a_trusted_proxy(fetch):
    for forwarded, status in {
        "192.0.2.9": 200,
        "2001:db8::1": 200,
        "198.51.100.1": 403,
        "192.0.2.9, 198.51.100.1": 403,
    }.items():
        assert fetch("/", {"Host": "office.test", "X-Forwarded-For": forwarded}).status == status


def test_the_address_then_https_then_the_password(daemon):
    def status(client, scheme, more=None):
        headers = {"Host": "both.test", "X-Forwarded-For": client, "X-Forwarded-Proto": scheme}
        return daemon.get("/", headers | (more or {})).status

    assert status("198.51.100.1", "https", ANN) == 403
    assert status("192.0.2.1", "http") == 301
    assert status("192.0.2.1", "https") == 401
    assert status("192.0.2.1", "https", ANN) == 200


def test_no_path_asks_for_the_password_in_the_clear(daemon):
    headers = {"Host": "both.test", "X-Forwarded-For": "192.0.2.1", "X-Forwarded-Proto": "http"}
    for path in ("/100%", "/%00", "/../a"):
        response = daemon.get(path, headers)
        assert (response.status, response.headers["WWW-Authenticate"]) == (400, None), path


def test_headers_from_others_mean_nothing_and_a_sites_list_stands_alone(phased, root):
    write_file(root / "index.html", "home")
    sites = "[site a]\nroot = root\nallow = 192.0.2.1\n[site b]\nroot = root\nhttps-redirect = on\n"
    daemon = phased(config="allow = 127.0.0.0/8\n" + sites)
    assert daemon.get("/").status == 200
    assert daemon.get("/", {"Host": "a", "X-Forwarded-For": "192.0.2.1"}).status == 403
    assert daemon.get("/", {"Host": "b", "X-Forwarded-Proto": "https"}).status == 301


def test_a_reload_closes_a_site_whose_files_are_cached(phased, root):
    write_file(root / "a", "a")
    daemon = phased("--workers", 1, config="")
    assert daemon.get("/a").text == daemon.get("/a").text == "a"
    write_file(phased.config, "allow = 192.0.2.1\n")
    daemon.signal(signal.SIGHUP)
    wait_until(lambda: daemon.get("/a").status == 403)


def test_each_hash_that_htpasswd_writes(phased, root, folder):
    passwords = ["a", "p\u00e4ss:w\u00f6rd ", "x" * 16, "y" * 17, "z" * 70]
    users = [(f"u{flag}{n}", flag, text) for flag in "mB25s" for n, text in enumerate(passwords)]
    lines = [password_line(user, text, f"-{flag}") for user, flag, text in users]
    lines[1] = f"  {lines[1].strip()}:a comment \n\n# more\n"
    lines.append(password_line(users[0][0], "the second line does not count"))
    write_file(folder / "users", "\ufeff" + "".join(lines).replace("\n", "\r\n").strip())
    write_file(root / "index.html", "home")
    with fetcher(phased("--auth-file", folder / "users")) as fetch:
        for user, _, text in users:
            assert fetch("/", login(user, text)).status == 200, user
            assert fetch("/", login(user, "!" + text[1:])).status == 401, user
        assert fetch("/", login(users[0][0], "the second line does not count")).status == 401


def test_verdicts_are_remembered_until_the_file_changes(phased, root, folder):
    write_file(root / "index.html", "home")
    users = write_file(folder / "users", password_line("ann", "secret"))
    daemon = phased("--workers", 1, "--auth-file", users)
    with fetcher(daemon) as fetch:
        for _ in range(3):
            assert (fetch("/", ANN).status, fetch("/", login("ann", "no")).status) == (200, 401)
            let_changes_show()
        assert jobs(daemon, "password check") == 2
        write_file(users, "eve:$argon2id$v=19$abc\n" + password_line("bob", "other"))
        let_changes_show()
        assert (fetch("/", ANN).status, fetch("/", login("bob", "other")).status) == (401, 200)
        daemon.wait_for_log(r"users:1: the password of eve .* \$argon2id\$")
        users.unlink()
        let_changes_show()
        assert fetch("/", login("bob", "other")).status == 500
        daemon.wait_for_log("users: No such file")


def test_every_user_of_a_large_file_is_remembered(phased, root, folder):
    write_file(root / "index.html", "home")
    names = [f"user{number}" for number in range(9000)]
    ending = password_line("ann", "secret", "-s").removeprefix("ann")
    users = write_file(folder / "users", "".join(name + ending for name in names))
    daemon = phased("--workers", 1, "--auth-file", users)
    with daemon.connect() as connection:
        for start in (*range(0, len(names), 100), 0):
            for name in names[start : start + 100]:
                ask_without_waiting(connection, login(name, "secret"))
            assert {connection.read_response().status for _ in range(100)} == {200}
    assert jobs(daemon, "password check") == len(names)


def test_guesses_are_bounded_and_wait_behind_other_addresses(phased, root, folder):
    write_file(root / "index.html", "home")
    lines = [password_line(user, "secret", "-B", "-C", 10) for user in ("ann", "bob")]
    users = write_file(folder / "users", "".join(lines))
    daemon = phased("--workers", 1, "--auth-file", users, "--trusted-proxy", "127.0.0.1")
    assert daemon.get("/", ANN).status == 200
    with ExitStack() as stack:
        guessers = [stack.enter_context(daemon.connect()) for _ in range(200)]
        for number, guesser in enumerate(guessers):
            ask_without_waiting(guesser, login("ann", number))
        wait_until(lambda: jobs(daemon, "password check") > 1)
        assert daemon.get("/", ANN).status == 200
        before = jobs(daemon, "password check")
        assert daemon.get("/", {**login("bob", "secret"), "X-Forwarded-For": "::2"}).status == 200
        assert jobs(daemon, "password check") - before < 10
        responses = [guesser.read_response() for guesser in guessers]
    refused = [response for response in responses if response.status == 429]
    assert {response.status for response in responses} == {401, 429}
    assert len(refused) > 100
    assert refused[0].headers["Retry-After"]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (
            "\nann:$argon2id$v=19$abc",
            "users:2: the password of ann is a hash that starts with $arg",
        ),
        ("ann:{SSHA}abcdef", "{SSHA}, which is not supported"),
        ("ann:hunter2", "plain text or DES crypt, which is not supported"),
        ("ann:$2y$05$cutshort", "$2y$, which is damaged"),
        ("hunter2", "users:1: expected USER:HASH"),
        ("ann:x".encode("utf-16"), "save the file as UTF-8"),
        ("# nobody\n", "has no users"),
        (None, "cannot read"),
    ],
)
def test_check_names_what_is_wrong_with_the_file(folder, text, cause):
    if text:
        write_file(folder / "users", text)
    result = run(PHASED, "--check", "--root", folder, "--auth-file", folder / "users")
    assert result.returncode == 2
    assert cause in result.stderr
    assert "hunter2" not in result.stderr
