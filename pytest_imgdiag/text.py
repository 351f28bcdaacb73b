"""Wording shared by every layer: counts, sizes and text from a target made safe to show."""

import codecs
from collections.abc import Sequence

_UNITS = (("GiB", 1 << 30), ("MiB", 1 << 20), ("KiB", 1 << 10))
MAX_STRING_SHOWN = 80


def printable(text: str) -> str:
    """Escape control characters, lone surrogates and other invisible characters visibly."""
    if text.isprintable():
        return text
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)


def saved_lines(data: bytes, errors: str = "strict") -> list[str]:
    """A list's lines. Windows PowerShell saves UTF-16, and cat keeps each file's mark."""
    is_wide = data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    lines = data.decode("utf-16" if is_wide else "utf-8", errors).splitlines()
    return [line.removeprefix("\ufeff") for line in lines]


def quoted(text: str) -> str:
    """Return the start of a Java string, in quotes."""
    return f'"{text[:MAX_STRING_SHOWN]}{"..." * (len(text) > MAX_STRING_SHOWN)}"'


def counted(count: int, noun: str, plural: str | None = None) -> str:
    """Return ``1 page`` or ``1,200 pages``."""
    return f"{count:,} {noun if count == 1 else plural or noun + 's'}"


def and_more(count: int, start: str = "") -> list[str]:
    """Return a last item that counts those left out of a list, if any were."""
    return [f"{start}and {count:,} more"] if count > 0 else []


def capped(items: Sequence[str], cap: int | None) -> list[str]:
    return [*items[:cap], *and_more(0 if cap is None else len(items) - cap)]


def with_pid(name: str, pid: int) -> str:
    return f"{name} (pid {pid})"


def did_you_mean(close: str | None) -> str:
    return f"did you mean {printable(close)}?" if close else ""


def byte_size(size: float) -> str:
    """Return ``12 B``, ``160 KiB`` or ``1.5 MiB``."""
    for unit, scale in _UNITS:
        if abs(size) >= scale:
            return f"{round(size / scale, 1):g} {unit}"
    return f"{size:g} B"
