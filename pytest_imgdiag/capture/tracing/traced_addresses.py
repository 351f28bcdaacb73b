"""Chooses the addresses at which a zygote's write faults are recorded."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from pytest_imgdiag.capture.capturer import Capturer
from pytest_imgdiag.capture.discovery.placement import ProcessLayout
from pytest_imgdiag.capture.options import CaptureOptions
from pytest_imgdiag.columns import block_runs
from pytest_imgdiag.snapshot.model import UNTAGGED, CapturedProcess
from pytest_imgdiag.snapshot.selection import NamedPid, Selection

# The kernel takes a filter of up to a page of text, and tests each fault against all of it.
MAX_RANGES = 16


def traced_addresses(
    capturer: Capturer, zygotes: Mapping[int, ProcessLayout], options: CaptureOptions
) -> dict[int, list[range]]:
    """Return, by pid, ranges that cover each space of which the children's writes are named."""
    if not options.zygote_spaces or capturer.target.copies_what_is_read():
        return {pid: [layout.boot.extent] for pid, layout in zygotes.items()}
    quick = CaptureOptions(
        app_images=options.app_images or options.heap, sysroot=options.sysroot, image=options.image
    )
    selection = Selection(tuple(map(NamedPid, zygotes)))
    snapshot = capturer.capture(selection, replace(quick, other_spaces=False, needs_zygote=False))
    found = {process.pid: _ranges(process) for process in snapshot.processes}
    # Until its first fork a zygote has no spaces, and they may come to lie anywhere.
    return {pid: found.get(pid) or [range(1, UNTAGGED)] for pid in zygotes}


def _ranges(zygote: CapturedProcess) -> list[range]:
    if not zygote.zygote_spaces:
        return []
    size = zygote.boot_image.table.page_size
    pages = np.append(zygote.boot_image.page_addresses, zygote.zygote_spaces.page_addresses)
    firsts, counts = np.array(block_runs(np.sort(pages) // size)).T
    ends = firsts + counts
    # The runs are joined across all but the widest gaps.
    cuts = np.sort(np.argsort(firsts[1:] - ends[:-1])[1 - MAX_RANGES :])
    begins, ends = firsts[[0, *(cuts + 1)]] * size, ends[[*cuts, -1]] * size
    return list(map(range, begins.tolist(), ends.tolist()))
