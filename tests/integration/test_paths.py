"""Where a path leads: clean URLs, redirects, aliases and dotfiles."""

import signal

import pytest

from fetchers import fetcher, let_changes_show
from harness import PHASED, run, wait_until, write_file

CONFIG = """
redirect = /everywhere /inherited
[site pages.test]
root = root/pages
fallback = /app.html
header = /about X-Rule: bare
header = *.html X-Page: yes
header = *.js X-Script: yes
[site strict.test]
root = root/pages
clean-urls = off
redirect = off
[site moves.test]
root = root/pages
redirect = /about.html /about
redirect = /old/special /special 302
redirect = /old/* /new/*
redirect = /old/shadowed /never
redirect = /gone/* / 308
redirect = /my%20page /caf\u00e9#top
redirect = /find/* /search?q=*#results 307
redirect = /strip* /*
redirect = /middle/* /*/index
redirect = /out/* https://example.org/*
redirect = /notes* https://example.org/ann/*
redirect = /everywhere /own
[site www.bare.test]
redirect = /* https://bare.test/*
[site parked.test]
root = root/pages
redirect = /* https://bare.test/
[site trees.test]
root = root/pages
alias = /docs root/manual
alias = /docs/api/ "root/api #2"
alias = /.well-known/acme-challenge root/acme
header = /docs/ X-Docs: yes
[site rootless.test]
alias = /files/* root/manual
[site dots.test]
root = root/dots
dotfiles = .nojekyll, *.json
dotfiles = /.config/
"""
FILES = """pages/index.html pages/app.html pages/about.html pages/v1.2.html pages/main.js.html
pages/blog.html pages/blog/post.html pages/both.html pages/both/index.html pages/bare/a.txt
pages/exact pages/exact.html pages/.hidden.html pages/docs/shadowed.txt pages/docsets.txt
pages/.well-known/acme-challenge/token manual/index.html manual/guide.html manual/.secret
manual/api/shadowed.txt acme/token dots/.nojekyll dots/sub/.nojekyll dots/.eslintrc.json dots/.env
dots/.git/a.json dots/.config/app dots/sub/.config/app dots/.nojekyll.html"""


@pytest.fixture(scope="module")
def daemon(module_phased, certificate):
    root = module_phased.root
    for name in [*FILES.split(), "api #2/index.html"]:
        write_file(root / name, name)
    (root / "manual/escape").symlink_to("../pages/exact")
    return module_phased("--workers", 1, config=CONFIG, tls=certificate)


@pytest.fixture(params=["http", "h2"])
def ask(daemon, request):
    """Gives the body of a 200, the status and Location of a redirect, or any other status."""

    def outcome(host, path, method):
        response = fetch(path, {"Host": host}, method)
        if response.headers["Location"]:
            return f"{response.status} {response.headers['Location']}"
        return response.text if response.status == 200 else response.status

    def twice(host, path, method="GET"):
        first = outcome(host, path, method)
        assert outcome(host, path, method) == first, "the cached decision differs"
        return first

    with fetcher(daemon, request.param) as fetch:
        yield twice


def expect(ask, host, outcomes):
    assert {path: ask(host, path) for path in outcomes} == outcomes


def test_clean_urls(ask):
    outcomes = {
        "/about": "pages/about.html",
        "/about?a=1": "pages/about.html",
        "/about.html": "pages/about.html",
        "/v1.2": "pages/v1.2.html",
        "/exact": "pages/exact",
        "/blog": "pages/blog.html",
        "/blog/post": "pages/blog/post.html",
        "/both": "301 /both/",
        "/bare": "301 /bare/",
        "/absent": "pages/app.html",
        "/.hidden": 404,
    }
    expect(ask, "pages.test", outcomes)
    expect(ask, "strict.test", {"/about": 404, "/blog": "301 /blog/"})


def test_the_fallback_covers_paths_that_no_file_can_have(ask):
    page = "pages/app.html"
    outcomes = {"/item/a%2Fb": page, "/item/a.b%2fc": page, "/blog%2Fpost": page}
    outcomes |= {"/token/" + "x" * 300: page, "/a%2Fb.js": 404, "/..%2Fexact": 404}
    expect(ask, "pages.test", outcomes | {"/" + "x/" * 2000: 404, "/" + "x" * 255: page})


def test_header_rules_know_a_page_by_both_names(daemon):
    for path in ("/about", "/about.html"):
        headers = daemon.get(path, {"Host": "pages.test"}).headers
        assert (headers["X-Rule"], headers["X-Page"]) == ("bare", "yes")
        assert headers["Content-Type"].startswith("text/html")
    assert daemon.get("/main.js.html", {"Host": "pages.test"}).headers["X-Script"] is None


def test_redirects(ask):
    outcomes = {
        "/about": "pages/about.html",
        "/about.html": "301 /about",
        "/old/special": "302 /special",
        "/old/shadowed": "301 /new/shadowed",
        "/old/": "301 /new/",
        "/old": 404,
        "/%6Fld//a%20b/./c?x=1&y=%26": "301 /new/a%20b/c?x=1&y=%26",
        "/old/a%2Fb%3F%25": "301 /new/a%2Fb%3F%25",
        "/gone/a/b": "308 /",
        "/my%20page?a": "301 /caf%C3%A9?a#top",
        "/find/a&b=c?page=2": "307 /search?q=a%26b%3Dc&page=2#results",
        "/out/a": "301 https://example.org/a",
        "/everywhere": "301 /own",
    }
    expect(ask, "moves.test", outcomes)
    assert ask("moves.test", "/gone/form", "POST") == "308 /"
    assert ask("pages.test", "/everywhere") == "301 /inherited"
    assert ask("strict.test", "/everywhere") == 404


def test_a_request_cannot_choose_the_host_or_add_a_header(ask):
    outcomes = {
        "/strip/other.test": "301 /other.test",
        "/strip//other.test": "301 /other.test",
        "/strip%2Fother.test": "301 /%2Fother.test",
        "/strip/%5Cother.test": "301 /%5Cother.test",
        "/strip/%09/other.test": "301 /%09/other.test",
        "/middle/": "301 /index",
        "/out/@other.test": "301 https://example.org/@other.test",
        "/old/%0D%0AX-Added:%201": "301 /new/%0D%0AX-Added:%201",
    }
    expect(ask, "moves.test", outcomes)


def test_a_request_cannot_climb_out_of_the_target(ask):
    outcomes = {
        "/notes/a": "301 https://example.org/ann/a",
        "/notes..a": "301 https://example.org/ann/..a",
        "/notes../eve": 404,
        "/notes%2e%2E/eve": 404,
        "/notes..": 404,
    }
    expect(ask, "moves.test", outcomes)


def test_a_site_that_only_redirects(ask):
    token = "/.well-known/acme-challenge/token"
    for path in ("/", "/a/b.png?c", "/.git", token):
        assert ask("www.bare.test", path) == f"301 https://bare.test{path}"
    expect(ask, "parked.test", {"/about": "301 https://bare.test/", token: f"pages{token}"})


def test_redirects_alone_make_a_site(phased):
    flags = ("--listen", "127.0.0.1:0", "--admin", "off", "--redirect", "/a https://example.org")
    daemon = phased(*flags, defaults=False)
    assert daemon.get("/a?b").headers["Location"] == "https://example.org?b"
    assert daemon.get("/").status == 404


def test_many_redirects(phased):
    rules = "".join(f"redirect = /p{n}/* /q{n}/*\nredirect = /e{n} /f{n}\n" for n in range(5000))
    with fetcher(phased(config=rules)) as fetch:
        for n in range(0, 5000, 97):
            assert fetch(f"/p{n}/x").headers["Location"] == f"/q{n}/x"
            assert fetch(f"/e{n}").headers["Location"] == f"/f{n}"


def test_aliases(ask):
    outcomes = {
        "/docs": "301 /docs/",
        "/docs/": "manual/index.html",
        "/docs/guide": "manual/guide.html",
        "/docs/api": "301 /docs/api/",
        "/docs/api/": "api #2/index.html",
        "/docs/api/shadowed.txt": 404,
        "/docs/shadowed.txt": 404,
        "/docsets.txt": "pages/docsets.txt",
        "/docs/.secret": 404,
        "/docs/escape": 404,
        "/docs../acme/token": 404,
        "/docs/../acme/token": 404,
        "/docs/%2e%2e/exact": "pages/exact",
        "/.well-known/acme-challenge/token": "acme/token",
    }
    expect(ask, "trees.test", outcomes)
    expect(ask, "rootless.test", {"/files/guide": "manual/guide.html", "/": 404, "/guide": 404})


def test_header_rules_see_the_path_of_an_alias(daemon):
    assert daemon.get("/docs/guide", {"Host": "trees.test"}).headers["X-Docs"] == "yes"


def test_dotfiles(ask):
    served = ["/.nojekyll", "/sub/.nojekyll", "/.eslintrc.json", "/.config/app"]
    hidden = ["/.env", "/.git/a.json", "/sub/.config/app", "/.nojekyll.html"]
    expect(ask, "dots.test", {path: f"dots{path}" for path in served} | dict.fromkeys(hidden, 404))


def test_decisions_follow_deploys_and_reloads(phased, root, folder):
    write_file(folder / "one/a.txt", "one")
    write_file(folder / "two/a.txt", "two")
    (folder / "current").symlink_to("one")
    write_file(root / "blog.html", "page")
    daemon = phased("--workers", 1, config="alias = /x current\n")
    with fetcher(daemon) as fetch:
        assert [fetch(path).text for path in ("/blog", "/x/a.txt") * 2] == ["page", "one"] * 2
        write_file(root / "blog/index.html", "index")
        (folder / "next").symlink_to("two")
        (folder / "next").rename(folder / "current")
        let_changes_show()
        assert (fetch("/blog").status, fetch("/x/a.txt").text) == (301, "two")
        (root / "blog/index.html").unlink()
        let_changes_show()
        assert fetch("/blog").text == fetch("/blog.html").text == "page"
        write_file(phased.config, "redirect = /blog.html /blog\n")
        daemon.signal(signal.SIGHUP)
        wait_until(lambda: fetch("/blog.html").status == 301)
        assert fetch("/x/a.txt").status == 404


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("redirect = /a /a", "a loop, or more than 20 in a row: /a -> /a"),
        ("redirect = /a /b?x\nredirect = /b /a", "/a -> /b?x -> /a"),
        ("redirect = /docs/* /docs/v2/*", "/docs/ -> /docs/v2/ -> /docs/v2/v2/"),
        ("redirect = /a/* /b/*\nredirect = /b/c/* /a/c/*", "/b/c/ -> /a/c/"),
        ("redirect = /a/* /b/*\nredirect = /b/ /c\nredirect = /b/* /a/*", "/a/* -> /b/*"),
        ("redirect = /sub/ /sub", "/sub/ -> /sub -> /sub/"),
        (
            "[site a.test]\nredirect = /* https://b.test/*\n[site b.test]\nredirect = /* //a.test",
            "a.conf:5: redirect: TO must start with one /",
        ),
        (
            "[site a.test]\nredirect = /* https://B.test/*\n[site b.test]\nredirect = /* http://a.test",
            "a.test/ -> https://B.test/ -> http://a.test",
        ),
        ("redirect = /* https://example.org*", "a * in TO must come after the host"),
        ("redirect = /* https://*.example.org/", "a * in TO must come after the host"),
        ("redirect = /a /b/*", "only if FROM ends with one"),
        ("redirect = /*.php /", "a * can only end FROM"),
        ("redirect = /a?id=1 /b", "without a query"),
        ("redirect = /a/:slug /b", "no regular expressions or :names"),
        ("redirect = /a/* /b/:splat", "TO has no variables"),
        ("redirect = /* https://example.org$request_uri", "TO has no variables"),
        ("redirect = www.a.test/* https://a.test/*", "a [site] heading chooses the host"),
        ("redirect = /a example.org", "TO must start with"),
        ("redirect = /a /b;", "no ; ends a line"),
        ("redirect = /a /b 200", "'200' is not 301"),
        ("redirect = /a", "expected FROM TO"),
        ("alias = / sub", "expected a path below /"),
        ("alias = /a", "expected a path below /"),
        ("alias = /a sub\nalias = /a/ sub", "a.conf:3: alias: /a is an alias already"),
        ("alias = /a absent", "absent: No such file"),
        ("alias = /a a.conf", "a.conf: Not a directory"),
        ("links-to = absent", "links-to "),
        ("dotfiles = on", "it must start with a dot"),
    ],
)
def test_check_refuses(folder, text, cause):
    (folder / "sub").mkdir()
    result = run(PHASED, "--check", "-c", write_file(folder / "a.conf", f"root = .\n{text}\n"))
    assert result.returncode == 2
    assert cause in result.stderr


def test_check_accepts_redirects_that_end(folder):
    write_file(folder / "blog.html", "")
    write_file(folder / "blog/post.html", "")
    text = """root = .
        redirect = /blog/ /blog
        redirect = /v1/* /v2/*
        redirect = /v2/* /v3/*
        redirect = /x/x/* /x/*
        [site www.a.test]
        redirect = /* https://a.test/*
    """
    result = run(PHASED, "--check", "-c", write_file(folder / "a.conf", text))
    assert result.returncode == 0, result.stderr
