"""Checks that a trial found the zygote's spaces, and that all spaces add up to smaps."""

from pytest_imgdiag.metrics.report import Report
from pytest_imgdiag.snapshot.model import Snapshot
from pytest_imgdiag.snapshot.spaces import ZYGOTE_HEAP
from pytest_imgdiag.text import counted, with_pid
from pytest_imgdiag.tools.doctor.checks import Check


def check_spaces(snapshot: Snapshot, report: Report) -> list[Check]:
    """Return no check if the trial has no child of a zygote."""
    faults, lines, differs, has_swap = [], [], False, False
    for captured, process in zip(snapshot.processes, report.processes, strict=True):
        if not process.zygote_pid:
            continue
        if process.spaces[ZYGOTE_HEAP].private_dirty_pages is None:
            faults.append(f"no zygote's heap: {process.spaces[ZYGOTE_HEAP].unavailable}")
        elif (kernels := captured.private_dirty_pages) is None:
            faults.append("not added up, since smaps could not be read")
        else:
            pages = sum(space.private_dirty_pages or 0 for space in process.spaces.values())
            count = counted(pages, "private dirty page")
            lines.append(f"{with_pid(process.name, process.pid)}: {count} (smaps: {kernels:,})")
            differs |= pages != kernels
            has_swap |= bool((process.runtime or process).totals["swapped_pages"])
    if not differs:
        summary = list(dict.fromkeys(faults)) or ["add up to the kernel's count"]
        checks = [Check("spaces", "limited" if faults else "ok", "\n".join([*summary, *lines]))]
        return checks if faults or lines else []
    if has_swap or not snapshot.conditions.paused:
        why = "leaves out pages in swap" if has_swap else "was read earlier; try again with --pause"
        return [Check("spaces", "limited", "\n".join([f"differ from smaps, which {why}", *lines]))]
    advice = "differ from smaps; trust no page count, and report it with --save FILE"
    return [Check("spaces", "failed", "\n".join([advice, *lines]))]
