"""The kernel's own count of resident dex pages, which it can lower at any moment."""

import re
from collections import Counter

ATTEMPTS = 10


def resident_pages_in_smaps(proc):
    """For each jar and vdex that the process of this ``/proc/PID`` maps."""
    pattern = r" (/[^\n]*\.(?:jar|vdex))\n.*?^Rss: +(\d+)"
    pages = Counter()
    for path, size in re.findall(pattern, (proc / "smaps").read_text(), re.DOTALL | re.MULTILINE):
        pages[path] += int(size) // 4
    return pages


def without_eviction(proc, read):
    """What ``read()`` returns while no dex page leaves, and the counts in smaps meanwhile.

    Reclaim takes clean pages even from a stopped process, so two readings are comparable only
    if none was taken between them. Only that repeats a reading, never its result.
    """
    for _ in range(ATTEMPTS):
        before = resident_pages_in_smaps(proc)
        result = read()
        after = resident_pages_in_smaps(proc)
        assert not after - before, "reading made dex pages resident"
        if after == before:
            return result, after
    raise AssertionError(f"dex pages were evicted during each of {ATTEMPTS} readings")
