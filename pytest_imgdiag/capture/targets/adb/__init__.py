"""Reading a device through the adb server, with nothing pushed to it and nothing left on it."""

from pytest_imgdiag.capture.targets.adb.root import NO_SU
from pytest_imgdiag.capture.targets.adb.target import AdbTarget

__all__ = ["NO_SU", "AdbTarget"]
