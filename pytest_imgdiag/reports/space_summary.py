"""The lines that lead a report: the runtime's dirty pages, and what share of the whole they are."""

from collections.abc import Iterator, Sequence

from pytest_imgdiag.metrics.device_wide import pages_with_zygotes
from pytest_imgdiag.metrics.names import RUNTIME_DIRTY_PAGES
from pytest_imgdiag.metrics.process_report import ProcessReport
from pytest_imgdiag.metrics.report import Report
from pytest_imgdiag.metrics.runtime import SPACE_TITLES, private_pages
from pytest_imgdiag.text import byte_size, counted


def space_summary(report: Report, processes: Sequence[ProcessReport]) -> Iterator[str]:
    """Describe the processes together. One that no zygote forked has only the boot image."""
    children = [process for process in processes if process.zygote_pid]
    if lacking := [each for each in children if each.totals.get(RUNTIME_DIRTY_PAGES) is None]:
        if lacking[0].totals["dirty_pages"] is not None:
            reason = lacking[0].unavailable.get(RUNTIME_DIRTY_PAGES)
            yield f"Only the boot image was measured: {reason}"
        return
    if not children:
        return
    size = report.target.page_size
    parts = {
        title: sum(each.spaces[name].dirty_pages or 0 for each in children)
        for name, title in SPACE_TITLES.items()
    }
    pages = sum(parts.values())
    where = ", ".join(f"{count:,} in {title}" for title, count in parts.items())
    yield f"{counted(pages, 'runtime dirty page')} ({byte_size(pages * size)}): {where}"
    if private := private_pages(each.spaces for each in children):
        runtime, whole = private
        yield f"That is {runtime / whole:.0%} of {byte_size(whole * size)} of private dirty memory"
    if len(processes) == len(report.processes) and (total := pages_with_zygotes(report)):
        zygotes = "zygote" if len(report.zygote_pages) == 1 else "zygotes"
        yield f"With the pages that the {zygotes} made: {byte_size(total * size)} on the device"
