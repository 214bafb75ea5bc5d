"""Headless Chromium, driven through chromedriver's WebDriver protocol."""

from __future__ import annotations

import base64
import http.client
import json
import shutil
import signal
import tempfile
from abc import ABC, abstractmethod
from pathlib import Path
from typing import Any

from harness import HOST, IS_ROOT, PATIENCE, Process, wait_until

FLAGS = [
    "--headless",
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--disable-dev-shm-usage",
    "--hide-scrollbars",
    f"--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE {HOST}",
    *(["--no-sandbox"] if IS_ROOT else []),
]
TAB, ENTER, SHIFT, CONTROL, END = "\ue004", "\ue007", "\ue008", "\ue009", "\ue010"
LEFT, RIGHT, DOWN = "\ue012", "\ue014", "\ue015"


def is_installed() -> bool:
    return bool(shutil.which("chromium") and shutil.which("chromedriver"))


class Window(ABC):
    """What can be read off a page in any browser."""

    @abstractmethod
    def evaluate(self, expression: str, *arguments: object) -> Any: ...

    def texts(self, selector: str) -> list[str]:
        """The text of each element that matches and is displayed."""
        script = """[...document.querySelectorAll(arguments[0])]
            .filter((node) => node.checkVisibility())
            .map((node) => node.innerText ?? node.textContent)"""
        return list(self.evaluate(script, selector))

    def text(self, selector: str) -> str:
        return "\n".join(self.texts(selector))

    def value(self, selector: str) -> str:
        return str(self.evaluate("document.querySelector(arguments[0]).value", selector))

    def box(self, selector: str) -> dict[str, float]:
        """Where the first match is in the window: left, top, width and so on."""
        script = "document.querySelector(arguments[0]).getBoundingClientRect().toJSON()"
        return dict(self.evaluate(script, selector))

    def overflows(self) -> bool:
        return bool(self.evaluate("document.documentElement.scrollWidth > innerWidth"))

    def wait_for(self, selector: str, text: str) -> None:
        try:
            wait_until(lambda: text in self.text(selector), f"{text!r} in {selector}")
        except AssertionError as error:
            raise AssertionError(f"{error}: {self.texts(selector)}") from None


class Browser(Window):
    def __enter__(self) -> Browser:
        self._profile = tempfile.TemporaryDirectory(ignore_cleanup_errors=True)
        self._driver = Process(["chromedriver", "--port=0"], env={"TMPDIR": self._profile.name})
        self._session = "/session"
        options = {"binary": shutil.which("chromium"), "args": FLAGS}
        wanted = {"goog:chromeOptions": options, "goog:loggingPrefs": {"browser": "WARNING"}}
        try:
            self._port = int(self._driver.wait_for_log(r"successfully on port (\d+)")[1])
            session = self._call("", {"capabilities": {"alwaysMatch": wanted}})
        except BaseException:
            self._end_driver()
            raise
        self._session += f"/{session['sessionId']}"
        return self

    def __exit__(self, *_: object) -> None:
        try:
            self._call("", method="DELETE")
        finally:
            self._end_driver()

    def _end_driver(self) -> None:
        self._driver.signal(signal.SIGTERM)
        self._driver.wait()
        self._profile.cleanup()

    def _call(self, path: str, body: object = None, method: str = "POST") -> Any:
        connection = http.client.HTTPConnection(HOST, self._port, timeout=2 * PATIENCE)
        try:
            content = json.dumps(body or {}) if method == "POST" else None
            connection.request(method, self._session + path, content)
            response = connection.getresponse()
            value = json.load(response)["value"]
        finally:
            connection.close()
        assert response.status == 200, value["message"]
        return value

    def _devtools(self, command: str, **parameters: object) -> Any:
        return self._call("/goog/cdp/execute", {"cmd": command, "params": parameters})

    def _element(self, selector: str) -> str:
        found = self._call("/element", {"using": "css selector", "value": selector})
        return f"/element/{next(iter(found.values()))}"

    def open(self, url: str) -> None:
        self._call("/url", {"url": url})

    def reload(self) -> None:
        self._call("/refresh")

    def forget_page(self) -> None:
        """Leaves the page, and drops what it has stored."""
        if self.evaluate("location.protocol") == "http:":
            self.evaluate("[localStorage.clear(), sessionStorage.clear()]")
        self.open("about:blank")

    @property
    def address(self) -> str:
        return str(self.evaluate("location.href"))

    def save_downloads_in(self, folder: Path) -> None:
        self._devtools("Browser.setDownloadBehavior", behavior="allow", downloadPath=str(folder))

    def emulate(
        self, width: int, height: int, scheme: str = "light", scale: float = 1, motion: bool = True
    ) -> None:
        size = {"width": width, "height": height, "deviceScaleFactor": scale, "mobile": False}
        self._devtools("Emulation.setDeviceMetricsOverride", **size)
        features = [
            {"name": "prefers-color-scheme", "value": scheme},
            {"name": "prefers-reduced-motion", "value": "no-preference" if motion else "reduce"},
        ]
        self._devtools("Emulation.setEmulatedMedia", features=features)

    def evaluate(self, expression: str, *arguments: object) -> Any:
        return self._call("/execute/sync", {"script": f"return {expression}", "args": arguments})

    def click(self, selector: str) -> None:
        self._call(f"{self._element(selector)}/click")

    def click_at(self, x: float, y: float) -> None:
        for kind in ("mousePressed", "mouseReleased"):
            self._devtools(
                "Input.dispatchMouseEvent", type=kind, x=x, y=y, button="left", clickCount=1
            )

    def paste(self, selector: str, text: str) -> None:
        """Replaces a field's text in one edit."""
        script = "(field => [field.focus(), field.select()])(document.querySelector(arguments[0]))"
        self.evaluate(script, selector)
        self._devtools("Input.insertText", text=text)

    def type(self, selector: str, keys: str, replace: bool = False) -> None:
        element = self._element(selector)
        if replace:
            self._call(f"{element}/clear")
        self._call(f"{element}/value", {"text": keys})

    def complaints(self) -> list[str]:
        """The console's warnings and errors since the last call."""
        return [entry["message"] for entry in self._call("/se/log", {"type": "browser"})]

    def screenshot(self) -> bytes:
        return base64.b64decode(self._call("/screenshot", method="GET"))
