"""Reading a device through the adb server, with nothing pushed to it and nothing left on it."""

from pytest_imgdiag.capture.adb.target import DEFAULT_TIMEOUT, AdbTarget

__all__ = ["DEFAULT_TIMEOUT", "AdbTarget"]
