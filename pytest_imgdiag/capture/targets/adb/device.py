"""Picks the device to read, and runs commands on it."""

from __future__ import annotations

import time
from collections.abc import Callable
from contextlib import AbstractContextManager, closing
from typing import TYPE_CHECKING, TypeVar

from pytest_imgdiag.capture.targets.adb.link import Deadline, LinkDroppedError, ShellStream
from pytest_imgdiag.capture.targets.base import Output
from pytest_imgdiag.capture.targets.command_log import log_command
from pytest_imgdiag.errors import MeasurementError
from pytest_imgdiag.text import printable

if TYPE_CHECKING:
    from pytest_imgdiag.capture.targets.adb.server import Server

_RETRY_DELAYS = (0.2, 1.0, 2.0)
_USABLE = "device"
_Result = TypeVar("_Result")
# By the first words of the state that the server lists.
_REMEDIES = {
    "unauthorized": "accept the USB debugging prompt on its screen, or set ADB_VENDOR_KEYS",
    "offline": "run `adb reconnect offline`, or plug it in again",
    "no permissions": "give this user access to the USB device, with a udev rule",
    "authorizing": "wait for it with `adb wait-for-device`",
    "connecting": "wait for it with `adb wait-for-device`",
}


class Device:
    def __init__(self, server: Server, serial: str, timeout: float) -> None:
        self.serial = serial
        self.label = f"device {printable(serial)}"
        self.timeout = timeout
        # How much of ``timeout`` the commands of this capture have used.
        self.spent = 0.0
        self._server = server

    def deadline(self) -> Deadline:
        return Deadline(self.timeout, self.spent)

    def run(self, command: str, timeout: float | None = None) -> Output:
        """Run a command that is safe to repeat. A ``timeout`` replaces the capture's deadline."""
        start, deadline = time.monotonic(), Deadline(timeout) if timeout else self.deadline()
        try:
            return with_retries(lambda: self._run_once(command, deadline), deadline)
        finally:
            self.spent += time.monotonic() - start

    def start(self, command: str, deadline: Deadline) -> ShellStream:
        log_command(command)
        return self._server.open_shell(self.serial, command, deadline)

    def link_errors(self, deadline: Deadline) -> AbstractContextManager[None]:
        return self._server.link_errors(self.label, deadline)

    def _run_once(self, command: str, deadline: Deadline) -> Output:
        # An su that wants a password must fail, not wait for one.
        command += " </dev/null"
        sent, start = log_command(command), time.monotonic()
        try:
            with (
                self.link_errors(deadline),
                closing(self._server.open_shell(self.serial, command, deadline)) as stream,
            ):
                output = stream.finish(deadline)
        except MeasurementError as error:
            sent.error = str(error)
            raise
        finally:
            sent.seconds = round(time.monotonic() - start, 3)
        sent.status, sent.output_bytes = output.status, len(output.stdout)
        sent.error = output.complaint if output.stderr else None
        return output


def with_retries(attempt: Callable[[], _Result], deadline: Deadline) -> _Result:
    """Repeat an exchange whose connection is cut, a few times and within the deadline."""
    for delay in _RETRY_DELAYS:
        try:
            return attempt()
        except LinkDroppedError:
            if deadline.remaining < 2 * delay:
                raise
            time.sleep(delay)
    return attempt()


def find_device(server: Server, serial: str | None, timeout: float) -> Device:
    """The device with that serial or, without one, the only usable device."""
    deadline = Deadline(timeout)
    with server.link_errors(f"the adb server at {server.address}", deadline):
        # Serials and states can both hold spaces, which adbutils' own listing splits on.
        lines = server.ask("host:devices", deadline).splitlines()
        states = dict(line.split("\t", 1) for line in lines if line)
        device = Device(server, _choose(states, serial, str(server.address)), timeout)
        features = server.ask(f"host-serial:{device.serial}:features", deadline)
    if "shell_v2" not in features.split(","):
        raise MeasurementError(
            f"{device.label} lacks adb's shell protocol v2, without which an error cannot be told "
            "from data; use Android 7.1 or later and a current adb server"
        )
    return device


def _choose(states: dict[str, str], serial: str | None, address: str) -> str:
    usable = [name for name, state in states.items() if state == _USABLE]
    if serial is None and len(usable) == 1:
        return usable[0]
    if serial is not None and serial in usable:
        return serial
    if serial is not None:
        problem = (
            f"device {printable(serial)} is {'not usable' if serial in states else 'not found'}"
        )
    elif usable:
        problem = "more than one device is attached; choose one with --serial or ANDROID_SERIAL"
    else:
        problem = "no device is usable" if states else "no device is attached"
    listing = "".join(f"\n  {_describe(*entry)}" for entry in states.items())
    advice = listing or " none; plug one in with USB debugging on, or run `adb connect`"
    raise MeasurementError(f"{problem}. The adb server at {address} lists:{advice}")


def _describe(serial: str, state: str) -> str:
    if state == _USABLE:
        return printable(f"{serial}: ready")
    remedies = (remedy for start, remedy in _REMEDIES.items() if state.startswith(start))
    return printable(f"{serial}: {state}; {next(remedies, 'boot it into Android')}")
