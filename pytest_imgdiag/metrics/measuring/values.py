"""Turns the bytes of a field into the value that Java sees."""

import math
import struct

import numpy as np

from pytest_imgdiag.metrics.findings import Value

_DOUBLE = struct.Struct("<d")


def java_value(descriptor: str, raw: bytes) -> Value:
    """Decode a Java value for JSON.

    Longs and non-finite floats are text, since JSON numbers cannot hold them.
    """
    if descriptor in ("I", "S", "B"):
        return int.from_bytes(raw, "little", signed=True)
    if descriptor == "J":
        return str(int.from_bytes(raw, "little", signed=True))
    if descriptor == "Z":
        return raw != b"\0"
    if descriptor == "C":
        return chr(int.from_bytes(raw, "little"))
    if descriptor == "F":
        # The shortest digits that give this float32, as Java prints it.
        return _finite(float(str(np.frombuffer(raw, "<f4")[0])))
    if descriptor == "D":
        return _finite(_DOUBLE.unpack(raw)[0])
    return address_value(int.from_bytes(raw, "little"))


def address_value(address: int) -> str | None:
    return f"{address:#x}" if address else None


def _finite(number: float) -> Value:
    if math.isfinite(number):
        return number
    return "NaN" if math.isnan(number) else "Infinity" if number > 0 else "-Infinity"
