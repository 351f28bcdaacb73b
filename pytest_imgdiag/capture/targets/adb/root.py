"""Finds a way to root on the device that also carries binary data unchanged."""

import shlex

from pytest_imgdiag.capture.targets.adb.device import Device
from pytest_imgdiag.capture.targets.base import Output
from pytest_imgdiag.errors import MeasurementError
from pytest_imgdiag.text import printable

NO_SU = "none"
# adbd as root, AOSP's su, and that of Magisk and its kind. Each takes the script as one argument.
_ROUTES = (NO_SU, "su 0 sh -c", "su -c")
_PROBE = r"id -u; printf '\000\012\015\012\377'"
_ROOT_REPLY = b"0\n\x00\n\r\n\xff"


class RootShell:
    """Runs scripts as root. ``route`` is the command that they are handed to."""

    def __init__(self, device: Device, route: str) -> None:
        self.device = device
        self.route = route

    def command(self, script: str) -> str:
        if self.route == NO_SU:
            return f"{{ {script}\n}}"
        return f"{self.route} {shlex.quote(script)}"

    def run(self, script: str, timeout: float | None = None) -> Output:
        return self.device.run(self.command(script), timeout)


def find_root(device: Device, su: str | None) -> RootShell:
    """Probe the command ``su``, or else each usual one."""
    refusals = ""
    for route in _routes_through(su) if su else _ROUTES:
        shell = RootShell(device, route)
        reply = shell.run(_PROBE)
        if reply.stdout == _ROOT_REPLY:
            return shell
        refusals += f"\n  {'adb shell' if route == NO_SU else printable(route)}: {_refusal(reply)}"
    raise MeasurementError(
        f"no usable root access on {device.label}. Run `adb root` on a userdebug or eng build, "
        f"grant root to the shell in the su manager, or name the su command with --su:{refusals}"
    )


def _routes_through(su: str) -> tuple[str, ...]:
    if su == NO_SU or su.endswith(" -c"):
        return (su,)
    return f"{su} sh -c", f"{su} -c"


def _refusal(reply: Output) -> str:
    user = reply.stdout.partition(b"\n")[0].strip()
    if user == b"0" and b"\r\r\n" in reply.stdout:
        return "is root, but rewrites line ends (LF to CRLF), which would corrupt binary data"
    if user == b"0":
        detail = f" ({reply.complaint})" if reply.stderr else ""
        return f"is root, but does not pass binary data unchanged{detail}"
    if user.isdigit():
        return f"runs as uid {user.decode()}, not as root"
    return reply.complaint
