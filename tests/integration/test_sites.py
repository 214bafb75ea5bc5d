"""What a site needs: host names, headers, error pages, a fallback and a redirect to HTTPS."""

import signal

import pytest

from fetchers import SMALL_FILE_MAX, fetcher
from harness import PHASED, run, wait_until, write_file

CONFIG = """
[site plain.test *.wild.test]
root = {root}/plain
[site deep.wild.test]
root = {root}/deep
[site rules.test]
root = {root}/rules
header = Strict-Transport-Security: max-age=60
header = Access-Control-Allow-Origin: *
header = Cache-Control: no-cache
header = /assets/* Cache-Control: immutable
header = /assets/*.map Access-Control-Allow-Origin:
header = *.html Link: </a.css>; rel=preload
header = *.html Link: </b.css>; rel=preload
header = /association Content-Type: application/json
header = /association X-Content-Type-Options:
mime-type = .MAP text/x-map
not-found = /.errors/404.html
[site app.test]
root = {root}/app
fallback = /index.html
not-found = /large.html
[site lost.test]
root = {root}/plain
fallback = /absent.html
not-found = /absent.html
[site secure.test]
root = {root}/secure
https-redirect = 8443
[site standard.test]
root = {root}/secure
https-redirect = 443
"""
FILES = """plain/index.html deep/index.html rules/index.html rules/assets/a.js rules/assets/a.js.map
rules/association rules/.errors/404.html app/index.html app/a.js app/docs/a.txt secure/index.html
secure/.well-known/acme-challenge/token"""
LARGE_PAGE = "x" * (SMALL_FILE_MAX + 1)


@pytest.fixture(scope="module")
def daemon(module_phased, certificate):
    root = module_phased.root
    for name in FILES.split():
        write_file(root / name, name)
    write_file(root / "app/large.html", LARGE_PAGE)
    write_file(root / "index.html", "default")
    lost = write_file(root / "plain/absent.html", "a deploy removes this")
    daemon = module_phased("--workers", 1, config=CONFIG.format(root=root), tls=certificate)
    lost.unlink()
    return daemon


@pytest.fixture(params=["http", "h2"])
def ask(daemon, request):
    with fetcher(daemon, request.param) as fetch:
        yield lambda host, path, headers=None, method="GET": fetch(
            path, {"Host": host, **(headers or {})}, method
        )


def test_the_host_chooses_the_site(ask):
    for host, text in {
        "plain.test": "plain/index.html",
        "PLAIN.Test.:8080": "plain/index.html",
        "a.b.wild.test": "plain/index.html",
        "deep.wild.test": "deep/index.html",
        "wild.test": "default",
        "[::1]:80": "default",
        "x" * 300: "default",
    }.items():
        assert ask(host, "/").text == text, host


def test_headers_by_path(ask):
    home, script = ask("rules.test", "/"), ask("rules.test", "/%61ssets//a.js")
    assert home.headers.get_all("Cache-Control") == ["no-cache"]
    assert home.headers.get_all("Link") == ["</a.css>; rel=preload", "</b.css>; rel=preload"]
    assert script.headers.get_all("Cache-Control") == ["immutable"]
    assert script.headers["Link"] is None
    assert ask("rules.test", "/assets/a.js.map").headers["Access-Control-Allow-Origin"] is None
    assert ask("plain.test", "/").headers["Cache-Control"] is None
    for headers in ({"If-None-Match": "*"}, {"Range": "bytes=0-1"}, {"Range": "bytes=0-1,5-6"}):
        assert ask("rules.test", "/assets/a.js", headers).headers["Cache-Control"] == "immutable"


def test_other_answers_have_the_headers_but_not_a_lifetime(ask):
    for path, method in [("/assets/absent.js", "GET"), ("/assets", "GET"), ("/", "OPTIONS")]:
        headers = ask("rules.test", path, method=method).headers
        assert (headers["Access-Control-Allow-Origin"], headers["Cache-Control"]) == ("*", None)


def test_hsts_is_sent_only_over_tls(daemon):
    for path in ("/", "/absent"):
        plain, secure = (daemon.get(path, {"Host": "rules.test"}, tls) for tls in (False, True))
        assert plain.headers["Strict-Transport-Security"] is None
        assert secure.headers["Strict-Transport-Security"] == "max-age=60"


def test_sniffing_is_off_unless_a_rule_says_otherwise(ask):
    for host, path in [("plain.test", "/"), ("plain.test", "/absent"), ("rules.test", "/")]:
        assert ask(host, path).headers.get_all("X-Content-Type-Options") == ["nosniff"]
    assert ask("rules.test", "/association").headers["X-Content-Type-Options"] is None


def test_media_types_can_be_overridden(ask):
    assert ask("rules.test", "/assets/a.js.map").headers["Content-Type"] == "text/x-map"
    assert ask("rules.test", "/association").headers.get_all("Content-Type") == ["application/json"]


def test_the_404_page(ask):
    for path in ("/absent", "/assets/", "/.errors/404.html", "/a%2Fb"):
        response = ask("rules.test", path, {"If-None-Match": "*", "Range": "bytes=0-1"})
        assert (response.status, response.text) == (404, "rules/.errors/404.html"), path
        assert response.headers["Content-Type"] == "text/html; charset=utf-8"
        assert response.headers["ETag"] is None
    assert ask("app.test", "/absent.js").text == LARGE_PAGE
    assert ask("lost.test", "/absent").text == "Not Found"


def test_the_single_page_fallback(ask):
    navigates = {"Accept": "text/html,*/*;q=0.8"}
    for path, headers in [("/users/7", {}), ("/docs/", {}), ("/users/jo.smith", navigates)]:
        response = ask("app.test", path, headers)
        assert (response.status, response.text) == (200, "app/index.html"), path
    assert response.headers["Vary"] == "Accept"
    assert ask("app.test", "/users/7", {"If-None-Match": response.headers["ETag"]}).status == 304
    assert ask("app.test", "/a.js", navigates).text == "app/a.js"
    assert ask("app.test", "/absent.js", {"Accept": "*/*"}).status == 404
    for path in ("/.git/config", "/.well-known/change-password"):
        assert ask("app.test", path, navigates).status == 404


def test_the_redirect_to_https_spares_acme(daemon):
    assert daemon.get("/", {"Host": "secure.test"}, tls=True).text == "secure/index.html"
    for host, path, location in [
        ("secure.test:80", "/", "https://secure.test:8443/"),
        ("standard.test", "//a%20b?c=%26", "https://standard.test//a%20b?c=%26"),
        ("standard.test", "/.well-known/acme-challenge/../../", None),
    ]:
        response = daemon.get(path, {"Host": host})
        assert response.status == 301
        assert response.headers["Location"] == (location or f"https://{host}{path}")
    with daemon.connect() as connection:
        assert connection.request("POST", "/", {"Host": "secure.test"}).status == 308
    assert daemon.get("/.well-known/acme-challenge/token", {"Host": "secure.test"}).status == 200


def test_a_thousand_sites(phased, root):
    for number in range(1000):
        write_file(root / f"{number}/index.html", str(number))
    config = "".join(f"[site s{n}.test]\nroot = {root}/{n}\n" for n in range(1000))
    with fetcher(phased("--workers", 1, config=config)) as fetch:
        for number in range(1000):
            assert fetch("/", {"Host": f"s{number}.test"}).text == str(number)


def test_a_reload_changes_the_fields_of_cached_files(phased, root):
    write_file(root / "file", "content")
    daemon = phased("--workers", 1, config="header = X-Release: 1\n")
    assert daemon.get("/file").headers["X-Release"] == "1"
    write_file(phased.config, "header = X-Release: 2\n")
    daemon.signal(signal.SIGHUP)
    wait_until(lambda: daemon.get("/file").headers["X-Release"] == "2")


def test_quotes_around_a_header_value_are_taken_off(phased, root):
    cases = [
        ("Content-Security-Policy", "\"default-src 'self'\"", "default-src 'self'"),
        ("X-Single", "'DENY'", "DENY"),
        ("X-Literal", "'\"kept\"'", '"kept"'),
        ("X-Escaped", r'"a \"b\" \\ \d"', r'a "b" \ \d'),
        ("X-Hash", '"a # b"', "a # b"),
        ("X-List", '"a", "b"', '"a", "b"'),
        ("X-Inside", "script-src 'self'", "script-src 'self'"),
        ("Alt-Svc", 'h3=":443"', 'h3=":443"'),
        ("Clear-Site-Data", '"cache"', '"cache"'),
        ("Speculation-Rules", "'\"/rules.json\"'", '"/rules.json"'),
        ("X-Content-Type-Options", '""', None),
    ]
    write_file(root / "index.html", "home")
    daemon = phased(config="".join(f"header = {name}: {text}\n" for name, text, _ in cases))
    headers = daemon.get("/").headers
    assert [headers[name] for name, _, _ in cases] == [sent for _, _, sent in cases]


def test_patterns_mean_what_people_mean(phased, root):
    paths = ["/", "/a.js", "/a.css", "/a,b", "/assets/b.js", "/assets/x/c.png", "/my%20dir/d.txt"]
    cases = {
        "*.{js,css}": "/a.js /a.css /assets/b.js",
        "*.{png, txt}": "/assets/x/c.png /my%20dir/d.txt",
        "*.js,*.css": "/a.js /a.css /assets/b.js",
        "*.png, /a.css": "/a.css /assets/x/c.png",
        "/assets/": "/assets/b.js /assets/x/c.png",
        "/assets/**/*.{js,png}": "/assets/b.js /assets/x/c.png",
        "/my%20dir/*": "/my%20dir/d.txt",
        "/a,b": "/a,b",
        "/": "/",
    }
    for path in paths:
        write_file(root / (path[1:].replace("%20", " ") or "index.html"), path)
    daemon = phased(config="".join(f"header = {rule} X-{n}: 1\n" for n, rule in enumerate(cases)))
    for number, (rule, expected) in enumerate(cases.items()):
        matched = [path for path in paths if daemon.get(path).headers[f"X-{number}"]]
        assert matched == expected.split(), rule


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("header = *.js,css A: b", 'a.conf:2: header: the pattern "*.js,css" cannot match'),
        ("header = *.{js A: b", "braces must come in pairs"),
        ("header = *.(js|css) A: b", "no regular expression"),
        ("header = *.[jt]s A: b", "no regular expression"),
        ("header = /a?v=* A: b", "a query is no part of a path"),
        ("header = /a//b A: b", "no file's path has //"),
        ("header = /" + "{a,b}" * 7 + " A: b", "more than 64 patterns"),
        ('header = A: "b" always;', "with no ; or 'always' after them"),
        ("header = A: \u201cb\u201d", "in plain quotes"),
        ("fallback = /absent.html", "fallback = /absent.html names no file"),
        ("not-found = /404/", "404/index.html: No such file"),
        ("not-found = /404", "not a regular file"),
        ("listen = 127.0.0.1:1\nlisten = localhost:1", "a.conf:3: listen: 127.0.0.1:1 is already"),
        ("listen = 127.0.0.1:1\nadmin = 0.0.0.0:1", "in use by listen = 127.0.0.1:1"),
        ("listen = unix:/tmp/a.sock\nadmin = unix:/tmp/../tmp//a.sock", "in use by listen = unix:"),
        ("listen = 127.0.0.1:8081", "admin, by default: 127.0.0.1:8081 is already in use"),
    ],
)
def test_check_refuses_what_cannot_work(folder, line, cause):
    (folder / "404").mkdir()
    result = run(PHASED, "--check", "-c", write_file(folder / "a.conf", f"root = .\n{line}\n"))
    assert result.returncode == 2
    assert cause in result.stderr
