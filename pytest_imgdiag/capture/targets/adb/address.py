"""Where the adb server is, by the variables of adb itself and of adbutils."""

import os
from typing import NamedTuple

from pytest_imgdiag.errors import UsageError

_DEFAULT_HOST = "127.0.0.1"
_DEFAULT_PORT = "5037"
_PORT_VARIABLE = "ANDROID_ADB_SERVER_PORT"
_SOCKET_VARIABLE = "ADB_SERVER_SOCKET"


class ServerAddress(NamedTuple):
    host: str
    port: int

    def __str__(self) -> str:
        return f"{self.host}:{self.port}"


def server_address() -> ServerAddress:
    # Checked even when overridden, since importing adbutils fails on a port that is no number.
    port = _port(os.environ.get(_PORT_VARIABLE, _DEFAULT_PORT), _PORT_VARIABLE)
    if socket := os.environ.get(_SOCKET_VARIABLE):
        if not socket.startswith("tcp:"):
            raise UsageError(f"{_SOCKET_VARIABLE} is {socket!r}; use tcp:PORT or tcp:HOST:PORT")
        host, _, number = socket.removeprefix("tcp:").rpartition(":")
        return ServerAddress(host or _DEFAULT_HOST, _port(number, _SOCKET_VARIABLE))
    named = os.environ.get("ANDROID_ADB_SERVER_ADDRESS") or os.environ.get(
        "ANDROID_ADB_SERVER_HOST"
    )
    return ServerAddress(named or _DEFAULT_HOST, port)


def _port(text: str, variable: str) -> int:
    if not (text.strip().isdecimal() and 0 < int(text) < 1 << 16):
        raise UsageError(f"{variable} gives the port {text!r}; use a number from 1 to 65535")
    return int(text)
