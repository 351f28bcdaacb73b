"""The kernel's own count of resident dex pages, which it can lower at any moment."""

from collections import Counter

from tests.support.smaps import read_smaps

ATTEMPTS = 10


def resident_pages_in_smaps(proc):
    """For each jar and vdex that the process of this ``/proc/PID`` maps."""
    pages = Counter()
    for entry in read_smaps(proc):
        if entry.name.endswith((".jar", ".vdex")):
            pages[entry.name] += entry.resident_bytes // 4096
    return pages


def without_eviction(proc, read):
    """What ``read()`` returns while no dex page leaves, and the counts in smaps meanwhile.

    Reclaim takes clean pages even from a stopped process, so two readings are comparable only
    if none was taken between them. What a reading returns never causes another attempt.
    """
    for _ in range(ATTEMPTS):
        before = resident_pages_in_smaps(proc)
        result = read()
        after = resident_pages_in_smaps(proc)
        assert not after - before, "reading made dex pages resident"
        if after == before:
            return result, after
    raise AssertionError(f"dex pages were evicted during each of {ATTEMPTS} readings")
