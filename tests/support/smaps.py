"""The kernel's own accounts, parsed apart from the product so that they can check it."""

import re
from typing import NamedTuple

_ENTRY = re.compile(
    r"^(\w+)-(\w+) (\S+) \S+ \S+ \d+ *([^\n]*)\n.*?^Rss: +(\d+) kB.*?^Private_Dirty: +(\d+) kB",
    re.DOTALL | re.MULTILINE,
)


class SmapsEntry(NamedTuple):
    addresses: range
    permissions: str
    name: str
    resident_bytes: int
    private_dirty_bytes: int


def read_smaps(proc):
    """The entries of this ``/proc/PID``."""
    entries = _ENTRY.findall((proc / "smaps").read_text())
    return [
        SmapsEntry(range(int(start, 16), int(end, 16)), mode, name, int(rss) << 10, int(own) << 10)
        for start, end, mode, name, rss, own in entries
    ]
