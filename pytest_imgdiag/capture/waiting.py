"""Brings processes into a state that repeats: old enough, collected and holding still."""

import re
import time
from collections.abc import Callable

from pytest_imgdiag.capture.discovery.process_list import ProcessList
from pytest_imgdiag.capture.discovery.survey import LiveProcess, Survey
from pytest_imgdiag.capture.options import CaptureOptions
from pytest_imgdiag.capture.page_reader import ImageRead, PageReader
from pytest_imgdiag.capture.targets.base import ReadFile, ReadLines, Target
from pytest_imgdiag.capture.targets.procfs import age_of, parse_stats, proc_path, read_uptime
from pytest_imgdiag.errors import MeasurementError
from pytest_imgdiag.snapshot import pagemap

SETTLE_QUIET_SECONDS, SETTLE_TIMEOUT_SECONDS = 2.0, 60.0
GC_QUIET_SECONDS, GC_TIMEOUT_SECONDS = 0.3, 10.0

_POLLS_PER_QUIET_TIME = 4
# On the target, whatever this machine numbers it.
_SIGUSR1 = 10
_RUNTIME_LIBRARY = re.compile(r".*/libartd?\.so")
_SIGNAL_MASK = re.compile(rb"\w+:\s*([0-9a-f]+)")


def prepare(
    target: Target, process_list: ProcessList, survey: Callable[[], Survey], options: CaptureOptions
) -> bool:
    """Make the waits that the options ask for. Return whether any process collected garbage."""
    is_stale = options.gc or options.settle
    if options.min_age:
        wait_for_age(target, process_list, options.min_age)
        # Only once, since new processes never stop coming on a living device.
        if process_list.admit_latecomers(survey()):
            wait_for_age(target, process_list, options.min_age)
            is_stale = True
    collected = options.gc and collect_garbage(target, process_list)
    if options.settle:
        settle(target, process_list)
    if is_stale:
        process_list.refresh(survey())
    return collected


def wait_for_age(target: Target, process_list: ProcessList, seconds: float) -> None:
    youngest = max(
        (live_process.stat for live_process in process_list.live_processes),
        key=lambda stat: stat.start_time,
    )
    while (remaining := seconds - age_of(youngest, read_uptime(target))) > 0:
        time.sleep(remaining + 0.01)


def settle(target: Target, process_list: ProcessList) -> None:
    """Wait until no process dirties a further page."""
    reader = PageReader(target, process_list.drop)

    def dirty_pages() -> object:
        live_processes = [*process_list.zygotes, *process_list.live_processes]
        readings = {each: ImageRead.start(each.pid, each.layout.boot) for each in live_processes}
        reader.read_pagemaps(list(readings.values()))
        counts = {}
        for live_process in process_list.live_processes:
            entries = readings[live_process].image.pagemap
            copied = pagemap.is_copied(entries)
            if live_process.zygote:
                copied &= ~pagemap.same_location(
                    entries, readings[live_process.zygote].image.pagemap
                )
            counts[live_process.pid] = copied.sum(), (copied & pagemap.is_private(entries)).sum()
        return counts

    if not _holds_still(dirty_pages, SETTLE_QUIET_SECONDS, SETTLE_TIMEOUT_SECONDS):
        raise MeasurementError(
            f"the dirty pages did not hold still within {SETTLE_TIMEOUT_SECONDS:g} s; "
            "use --min-age instead of --settle"
        )


def collect_garbage(target: Target, process_list: ProcessList) -> bool:
    """Send SIGUSR1 to those for which it is safe, and wait. Return whether any collected."""
    pids = _collectors(target, process_list)
    for live_process in process_list.live_processes:
        if live_process.pid not in pids:
            live_process.warnings.append(
                "no garbage was collected: --gc signals only a running ART child of a zygote"
            )
    if not pids:
        return False
    target.signal(sorted(pids), "USR1")

    def activity() -> object:
        stats = target.read([ReadFile(proc_path(pid, "stat")) for pid in sorted(pids)])
        joined = b"".join(stat for stat in stats if isinstance(stat, bytes))
        return [stat.activity for stat in parse_stats(joined).values()]

    if not _holds_still(activity, GC_QUIET_SECONDS, GC_TIMEOUT_SECONDS):
        process_list.warnings.append(
            f"processes were still busy {GC_TIMEOUT_SECONDS:g} s after --gc, "
            "so their collection may not have ended"
        )
    # A frozen process sleeps like an idle one, but leaves the signal pending.
    frozen = _with_sigusr1(target, sorted(pids), "ShdPnd:")
    for live_process in process_list.live_processes:
        if live_process.pid in frozen:
            live_process.warnings.append(
                "no garbage was collected: the process did not take the signal of --gc, "
                "as happens while a cached app is frozen"
            )
    return frozen != pids


def _collectors(target: Target, process_list: ProcessList) -> set[int]:
    """SIGUSR1 kills any process but ART, which blocks it and has a thread wait for it."""
    stats = parse_stats(target.read_process_table())
    runtimes = {zygote for zygote in process_list.zygotes if _has_runtime(zygote)}
    pids = [
        live_process.pid
        for live_process in process_list.live_processes
        if live_process.zygote
        and live_process.zygote in runtimes
        and (stat := stats.get(live_process.pid))
        and stat.start_time == live_process.stat.start_time
        and stat.is_fork
        and not stat.is_stopped
        # An app's own fork has none of the runtime's threads.
        and stat.parent == live_process.zygote.pid
        and not process_list.is_child_zygote(live_process.pid)
    ]
    return _with_sigusr1(target, pids, "SigBlk:")


def _with_sigusr1(target: Target, pids: list[int], field: str) -> set[int]:
    """Return the processes whose status has SIGUSR1 in the mask called ``field``."""
    lines = target.read([ReadLines(proc_path(pid, "status"), (field,)) for pid in pids])
    return {
        pid
        for pid, line in zip(pids, lines, strict=True)
        if isinstance(line, bytes)
        and (mask := _SIGNAL_MASK.match(line))
        and int(mask[1], 16) >> (_SIGUSR1 - 1) & 1
    }


def _has_runtime(zygote: LiveProcess) -> bool:
    return any(_RUNTIME_LIBRARY.fullmatch(mapping.name) for mapping in zygote.layout.mappings)


def _holds_still(observe: Callable[[], object], quiet: float, timeout: float) -> bool:
    deadline = time.monotonic() + timeout
    state, unchanged = observe(), 0
    while unchanged < _POLLS_PER_QUIET_TIME:
        if time.monotonic() > deadline:
            return False
        time.sleep(quiet / _POLLS_PER_QUIET_TIME)
        previous, state = state, observe()
        unchanged = unchanged + 1 if state == previous else 0
    return True
