"""Drives Debian's Firefox through WebDriver BiDi. Playwright supports only a build of its own."""

import json
import os
import shutil
import subprocess
from contextlib import contextmanager
from itertools import count

from websockets.sync.client import connect

from tests.browser.pages import DESKTOP

LISTENING = "WebDriver BiDi listening on "


@contextmanager
def firefox_tab(folder):
    program = shutil.which("firefox-esr")
    assert program, "this test needs Firefox on PATH: apt-get install firefox-esr"
    command = ["setpriv", "--pdeathsig=KILL", program, "--headless", "--no-remote"]
    command += ["--profile", folder, "--remote-debugging-port=0"]
    # With this variable, Firefox connects to nothing outside the machine.
    environment = {**os.environ, "HOME": str(folder), "MOZ_DISABLE_NONLOCAL_CONNECTIONS": "1"}
    with subprocess.Popen(command, env=environment, stderr=subprocess.PIPE, text=True) as process:
        try:
            line = next(line for line in process.stderr if line.startswith(LISTENING))
            with connect(f"{line.split()[-1]}/session", proxy=None) as socket:
                yield FirefoxTab(socket)
        finally:
            process.kill()


class FirefoxTab:
    def __init__(self, socket):
        self._socket, self._ids = socket, count()
        # What pages wrote to the console, with the errors of their scripts.
        self.log = []
        self._call("session.new", capabilities={})
        self._call("session.subscribe", events=["log.entryAdded"])
        self._context = self._call("browsingContext.create", type="tab")["context"]
        self._call("browsingContext.setViewport", context=self._context, viewport=DESKTOP)

    def goto(self, url):
        self._call("browsingContext.navigate", context=self._context, url=url, wait="complete")

    def evaluate(self, expression):
        answer = self._call(
            "script.evaluate",
            expression=f"JSON.stringify({expression})",
            target={"context": self._context},
            awaitPromise=False,
        )
        assert answer["type"] == "success", answer
        return json.loads(answer["result"]["value"])

    def text(self, selector):
        return self.evaluate(f"document.querySelector({json.dumps(selector)}).innerText")

    def box(self, selector):
        """Where the first match is in the window."""
        return self.evaluate(f"document.querySelector({json.dumps(selector)}).getClientRects()[0]")

    def click(self, selector):
        node = f"document.querySelector({json.dumps(selector)})"
        self.evaluate(f"!!{node}.scrollIntoView({{block: 'center'}})")
        box = self.box(selector)
        move = {"type": "pointerMove", "x": int(box["x"]) + 5, "y": int(box["y"]) + 5}
        self._act(
            "pointer", [move, *({"type": f"pointer{w}", "button": 0} for w in ("Down", "Up"))]
        )

    def type(self, text):
        self._act(
            "key", [{"type": f"key{w}", "value": key} for key in text for w in ("Down", "Up")]
        )

    def _act(self, kind, actions):
        source = {"type": kind, "id": kind, "actions": actions}
        self._call("input.performActions", context=self._context, actions=[source])

    def _call(self, method, **params):
        self._socket.send(json.dumps({"id": next(self._ids), "method": method, "params": params}))
        while (message := json.loads(self._socket.recv(120)))["type"] == "event":
            self.log.append(message["params"]["text"])
        assert message["type"] == "success", message
        return message["result"]
