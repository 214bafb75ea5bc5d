"""Headless Firefox, driven through its own Marionette protocol, which needs no geckodriver.

A message is its length, a colon and JSON: [0, id, command, parameters] one way, and
[1, id, error, result] the other.
"""

import json
import shutil
import socket
import tempfile
from pathlib import Path

from browser import Window
from harness import HOST, PATIENCE, Process, wait_until

PROGRAM = shutil.which("firefox-esr") or shutil.which("firefox")
# Any port, which Firefox then writes into the profile; and no connection but to the test's daemon.
PREFERENCES = {
    "marionette.port": 0,
    "network.dns.disabled": True,
    "network.proxy.type": 0,
    "network.captive-portal-service.enabled": False,
    "network.connectivity-service.enabled": False,
}


class Firefox(Window):
    def __enter__(self):
        self._profile = tempfile.TemporaryDirectory(ignore_cleanup_errors=True)
        profile = Path(self._profile.name)
        lines = [
            f'user_pref("{key}", {json.dumps(value)});\n' for key, value in PREFERENCES.items()
        ]
        (profile / "user.js").write_text("".join(lines))
        command = [PROGRAM, "--headless", "--marionette", "--no-remote", "--profile", profile]
        self._program = Process(command, env={"HOME": str(profile)})
        try:
            port_file = profile / "MarionetteActivePort"
            port = wait_until(lambda: port_file.exists() and port_file.read_text(), "Firefox")
            self._socket = socket.create_connection((HOST, int(port)), 2 * PATIENCE)
            self._input = self._socket.makefile("rb")
            self._receive()  # its greeting
            self._command("NewSession")
            self._command("SetWindowRect", width=1400, height=1000)
        except BaseException:
            self._end_program()
            raise
        return self

    def __exit__(self, *_):
        self._input.close()
        self._socket.close()
        self._end_program()

    def _end_program(self):
        self._program.process.terminate()
        self._program.wait()
        self._profile.cleanup()

    def _receive(self):
        digits = b""
        while (byte := self._input.read(1)) != b":":
            assert byte, f"Firefox closed the connection:\n{self._program.log}"
            digits += byte
        return json.loads(self._input.read(int(digits)))

    def _command(self, name, **parameters):
        message = json.dumps([0, 1, f"WebDriver:{name}", parameters]).encode()
        self._socket.sendall(b"%d:%s" % (len(message), message))
        _, _, error, result = self._receive()
        assert error is None, error["message"]
        return result and result.get("value")

    def _element(self, selector):
        found = self._command("FindElement", using="css selector", value=selector)
        return next(iter(found.values()))

    def open(self, url):
        self._command("Navigate", url=url)

    def evaluate(self, expression, *arguments):
        return self._command("ExecuteScript", script=f"return {expression}", args=arguments)

    def click(self, selector):
        self._command("ElementClick", id=self._element(selector))

    def type(self, selector, keys, replace=False):
        if replace:
            self._command("ElementClear", id=self._element(selector))
        self._command("ElementSendKeys", id=self._element(selector), text=keys)
