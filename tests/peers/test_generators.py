"""Sites from real generators load in Chromium with no failed request, and apt uses a listed folder.

`make check-generators` installs the npm packages of generators.json first, in the build folder.
"""

import gzip
import shutil
import signal
from contextlib import contextmanager
from pathlib import Path

import pytest

from browser import Browser
from harness import BUILD, run, wait_until, write_file

GENERATORS = BUILD / "generators"
PYTHON_DOCS = Path("/usr/share/doc/python3/html")
QUIET = {"NEXT_TELEMETRY_DISABLED": "1", "DO_NOT_TRACK": "1", "CI": "1"}
ICON = (
    '<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 2 2"><circle cx="1" cy="1" r="1"/></svg>'
)

NEXT = {
    "next.config.mjs": "export default { output: 'export' }",
    "app/icon.svg": ICON,
    "app/style.css": "h1 { color: rgb(1, 2, 3) }",
    "app/layout.js": """
        import Link from 'next/link'
        import './style.css'
        export default function Layout({ children }) {
          return <html lang="en"><body>
            <Link id="about" href="/about">About</Link> <Link id="blog" href="/blog">Blog</Link>
            <Link id="post" href="/blog/first">First</Link>{children}
          </body></html>
        }""",
    "app/page.js": "export default function Page() { return <h1>Home</h1> }",
    "app/about/page.js": "export default function Page() { return <h1>About caf\u00e9</h1> }",
    "app/blog/page.js": "export default function Page() { return <h1>Blog</h1> }",
    "app/blog/[slug]/counter.js": """
        'use client'
        import { useEffect, useState } from 'react'
        export default function Counter() {
          const [text, setText] = useState('static')
          useEffect(() => setText('hydrated'), [])
          return <output>{text}</output>
        }""",
    "app/blog/[slug]/page.js": """
        import Counter from './counter'
        export function generateStaticParams() { return [{ slug: 'first' }] }
        export default async function Page({ params }) {
          return <><h1>Post {(await params).slug}</h1><Counter /></>
        }""",
}
VITEPRESS = {
    ".vitepress/config.mjs": """export default {
        cleanUrls: true,
        head: [['link', { rel: 'icon', href: '/icon.svg' }]],
        themeConfig: { search: { provider: 'local' } },
    }""",
    "public/icon.svg": ICON,
    "index.md": "# Home\n\n[Guide](/guide)",
    "guide.md": "# Guide\n\n[Install](/guide/install)",
    "guide/install.md": "# Install\n\n```sh\nmake\n```",
}
VITE = {
    "public/icon.svg": ICON,
    "index.html": """<!doctype html><link rel="icon" href="/icon.svg"><h1></h1>
        <script type="module" src="/main.js"></script>""",
    "style.css": "h1 { color: rgb(1, 2, 3) }",
    "main.js": "import './style.css'; import('./view.js').then((view) => view.show())",
    "view.js": """export function show() {
        document.querySelector('h1').textContent = `Route ${location.pathname} \u2713`
    }""",
}
HUGO_PAGE = """<!doctype html><link rel="icon" href="/icon.svg">
    {{ $style := resources.Get "style.css" | minify | fingerprint }}
    <link rel="stylesheet" href="{{ $style.RelPermalink }}" integrity="{{ $style.Data.Integrity }}">
    <h1>{{ .Title }}</h1>
    {{ range .Pages }}<a href="{{ .RelPermalink }}">{{ .Title }}</a>{{ end }}"""
HUGO = {
    "hugo.toml": 'baseURL = "/"\ntitle = "Home"',
    "static/icon.svg": ICON,
    "assets/style.css": "h1 { color: rgb(1, 2, 3) }",
    "layouts/_default/list.html": HUGO_PAGE,
    "layouts/_default/single.html": HUGO_PAGE,
    "content/posts/caf\u00e9.md": "---\ntitle: Caf\u00e9\naliases: [/old]\n---\n",
}


def succeed(*command, **options):
    result = run(*command, timeout=900, **options)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


def generate(name, sources, command, output, root):
    """Builds beside node_modules, and copies the result to where the daemon's user can read it."""
    project = GENERATORS / name
    shutil.rmtree(project, ignore_errors=True)
    for path, text in sources.items():
        write_file(project / path, text)
    succeed(*command, cwd=project, env=QUIET)
    shutil.copytree(project / output, root, dirs_exist_ok=True)


def from_npm(program, *arguments):
    return (GENERATORS / "node_modules/.bin" / program, *arguments)


@pytest.fixture
def visit(phased, writable):
    """Serves a site to Chromium. The console must stay silent, and the log must have no error."""

    @contextmanager
    def visit(*flags):
        log = writable / "access.log"
        daemon = phased("--access-log", log, *flags)
        with Browser() as browser:
            yield browser, daemon.url("")
            assert browser.complaints() == []
        daemon.signal(signal.SIGTERM)
        assert daemon.wait() == 0
        answers = [(line.split()[6], line.split()[8]) for line in log.read_text().splitlines()]
        print(f"{len(answers)} requests")
        assert len(answers) > 3
        assert [answer for answer in answers if answer[1] not in ("200", "301", "304")] == []

    return visit


def open_page(browser, url, heading):
    browser.open(url)
    browser.wait_for("h1", heading)


def follow(browser, link, heading):
    browser.click(link)
    browser.wait_for("h1", heading)


def is_styled(browser):
    return (
        browser.evaluate("getComputedStyle(document.querySelector('h1')).color") == "rgb(1, 2, 3)"
    )


def test_a_next_export(root, visit):
    generate("next", NEXT, from_npm("next", "build"), "out", root)
    assert (root / "blog.html").exists()
    assert not (root / "blog/index.html").exists()
    with visit() as (browser, site):
        for path, heading in {"/": "Home", "/about": "About caf\u00e9", "/blog": "Blog"}.items():
            open_page(browser, site + path, heading)
            assert browser.address == site + path
        open_page(browser, f"{site}/blog/first", "Post first")
        browser.wait_for("output", "hydrated")
        browser.evaluate("window.stayed = true")
        follow(browser, "#about", "About caf\u00e9")
        follow(browser, "#blog", "Blog")
        assert browser.evaluate("window.stayed")
        assert is_styled(browser)


def test_vitepress_with_clean_urls(root, visit):
    generate("vitepress", VITEPRESS, from_npm("vitepress", "build"), ".vitepress/dist", root)
    with visit("--not-found", "/404.html") as (browser, site):
        for path, heading in {"/guide/install": "Install", "/guide": "Guide", "/": "Home"}.items():
            open_page(browser, site + path, heading)
            assert browser.address == site + path
            wait_until(lambda: browser.evaluate("!!document.querySelector('#app').__vue_app__"))
        follow(browser, "main a[href='/guide']", "Guide")
        follow(browser, "main a[href='/guide/install']", "Install")


def test_a_vite_app(root, visit):
    generate("vite", VITE, from_npm("vite", "build"), "dist", root)
    with visit("--fallback", "/index.html") as (browser, site):
        for path in ("/", "/users/jo.smith", "/item/a%2Fb"):
            open_page(browser, site + path, f"Route {path} \u2713")
            assert is_styled(browser)


def test_hugo(root, visit):
    generate("hugo", HUGO, ("hugo", "--cacheDir", GENERATORS / "hugo-cache"), "public", root)
    with visit() as (browser, site):
        open_page(browser, f"{site}/", "Home")
        follow(browser, "a", "Posts")
        follow(browser, "a", "Caf\u00e9")
        open_page(browser, f"{site}/posts", "Posts")
        assert is_styled(browser)


def test_debians_python_docs(visit):
    with visit("--root", PYTHON_DOCS, "--links-to", "/usr/share/javascript") as (browser, site):
        open_page(browser, f"{site}/", "documentation")
        open_page(browser, f"{site}/library/json.html", "JSON encoder")
        assert browser.evaluate("typeof jQuery") == "function"
        # A word that is not in the changelog, a page that Debian ships only as a .gz.
        open_page(browser, f"{site}/search.html?q=heappushpop", "Search")
        browser.wait_for("#search-results", "heapq.heappushpop")
        browser.wait_for("#search-results", "Search finished")


def test_a_listing_sorts_and_fits_a_phone(root, visit):
    write_file(root / "favicon.ico", "")
    write_file(root / "pub/a", "1")
    write_file(root / "pub" / ("long-name-" * 20), "123")
    with visit("--listing") as (browser, site):
        browser.emulate(360, 640)
        open_page(browser, f"{site}/", "Index of /")
        follow(browser, "a[href='pub/']", "Index of /pub/")
        browser.click("th:nth-child(2) a")
        browser.wait_for("[aria-sort=descending]", "Size")
        assert browser.texts("td:nth-child(2)") == ["", "3 B", "1 B"]
        assert not browser.overflows()


def test_apt_uses_a_listed_folder(phased, root, folder):
    control = "Package: sample\nVersion: 1:1.0+a~b\nArchitecture: all\nDescription: sample\n"
    write_file(
        folder / "sample/DEBIAN/control", control + "Maintainer: nobody <nobody@localhost>\n"
    )
    package = root / "debian/pool/sample_1.0+a~b_all.deb"
    package.parent.mkdir(parents=True)
    succeed("dpkg-deb", "--build", folder / "sample", package)
    index = succeed("dpkg-scanpackages", "pool", cwd=root / "debian")
    write_file(root / "debian/Packages", index)
    write_file(root / "debian/Packages.gz", gzip.compress(index.encode()))
    daemon = phased("--listing")
    assert package.name in daemon.get("/debian/pool/").text

    # With a Dir of its own, apt reads none of this machine's sources, settings or state.
    private = folder / "apt"
    for name in ("etc/apt/apt.conf.d", "etc/apt/preferences.d", "var/lib/apt/lists/partial", "got"):
        (private / name).mkdir(parents=True)
    (private / "var/cache/apt/archives/partial").mkdir(parents=True)
    write_file(private / "status", "")
    write_file(private / "etc/apt/sources.list", f"deb [trusted=yes] {daemon.url('/debian')} ./\n")
    settings = f"""Dir "{private}"; Dir::State::status "{private}/status";
        Acquire::http::Proxy "DIRECT";"""
    env = {"APT_CONFIG": str(write_file(private / "apt.conf", settings))}
    for _ in range(2):
        succeed("apt-get", "update", "--error-on=any", env=env)
    succeed("apt-get", "download", "sample", env=env, cwd=private / "got")
    assert [path.read_bytes() for path in (private / "got").iterdir()] == [package.read_bytes()]
