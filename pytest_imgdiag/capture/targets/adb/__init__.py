"""Reads a device through the adb server, and leaves nothing on it."""

from pytest_imgdiag.capture.targets.adb.root import NO_SU
from pytest_imgdiag.capture.targets.adb.target import AdbTarget

__all__ = ["NO_SU", "AdbTarget"]
