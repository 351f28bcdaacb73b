"""Attaches a recorder to each zygote, and later captures the children that it has forked since."""

from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import replace

from pytest_imgdiag.capture.capturer import Capturer
from pytest_imgdiag.capture.discovery.placement import ProcessLayout
from pytest_imgdiag.capture.discovery.process_list import EmptySweepError
from pytest_imgdiag.capture.discovery.survey import Survey
from pytest_imgdiag.capture.options import CaptureOptions
from pytest_imgdiag.capture.sharing import differs_from_zygote
from pytest_imgdiag.capture.targets.procfs import ProcessError, parse_stats
from pytest_imgdiag.capture.tracing.fault_probe import HANDLERS
from pytest_imgdiag.capture.tracing.first_writes import first_writes
from pytest_imgdiag.capture.tracing.perf_data import Recording
from pytest_imgdiag.capture.tracing.recorder import Recorder, RunningRecorder
from pytest_imgdiag.capture.tracing.traced_addresses import traced_addresses
from pytest_imgdiag.errors import MeasurementError
from pytest_imgdiag.snapshot.model import CapturedProcess, Snapshot
from pytest_imgdiag.snapshot.selection import Selection
from pytest_imgdiag.snapshot.trace import TRACE_EXTRA, Trace, TracedWrite
from pytest_imgdiag.text import counted

# A few pages are changed with no fault of their own, such as by the kernel for a system call.
_FEW_PAGES, _SMALL_SHARE = 2, 0.1
_ONLY_NEW_PROCESSES = (
    "a trace sees only what a zygote forks meanwhile, so stop an app that runs already "
    "(am force-stop) and turn any USAP pool off"
)


def attach_recorders(
    stack: ExitStack,
    capturer: Capturer,
    recorder: Recorder,
    selection: Selection,
    options: CaptureOptions,
) -> Callable[[], Snapshot]:
    """Record until ``stack`` closes, or until the function that is returned has captured."""
    # Each zygote has the image at another address, and the others' heaps can lie there.
    zygotes = _zygotes(capturer.survey(selection, options), selection)
    running = {
        pid: stack.enter_context(recorder.attached(pid, addresses))
        for pid, addresses in traced_addresses(capturer, zygotes, options).items()
    }
    stats = parse_stats(capturer.target.read_process_table()).values()
    new_only = replace(selection, passed_over=frozenset((s.pid, s.start_time) for s in stats))
    return lambda: _capture(capturer, recorder, running, new_only, options)


def _zygotes(survey: Survey, selection: Selection) -> dict[int, ProcessLayout]:
    """Return the zygotes to trace: the named ones, or all if any may fork a selected process."""
    named = [selection.zygote_pid] if selection.zygote_pid else selection.children_of
    others = []
    if not selection.zygote_pid and (selection.names or selection.all_processes):
        pids = [pid for pid, stat in survey.stats.items() if not stat.is_kernel_thread]
        survey.fetch_names(pids)
        others = list(filter(survey.lineage.is_zygote, pids))
    zygotes = {}
    for pid, layout in survey.layouts([*named, *others]).items():
        if not isinstance(layout, ProcessError):
            zygotes[pid] = layout
        elif pid in named:
            raise layout
    if not zygotes:
        raise MeasurementError("found no zygote to trace; name one with --zygote-pid")
    return zygotes


def _capture(
    capturer: Capturer,
    recorder: Recorder,
    running: dict[int, RunningRecorder],
    selection: Selection,
    options: CaptureOptions,
) -> Snapshot:
    # The recorders run on, so that no page is copied between their end and the capture.
    try:
        snapshot = capturer.capture(selection, options)
    except EmptySweepError as error:
        raise MeasurementError(f"{error}; {_ONLY_NEW_PROCESSES}") from error
    recordings = [each.finish() for each in running.values()]
    snapshot.warnings += [warning for each in running.values() for warning in each.warnings]
    for process in snapshot.processes:
        _add_trace(process, recorder, recordings)
    if not any(TRACE_EXTRA in process.extras for process in snapshot.processes):
        raise MeasurementError(
            f"the trace of process {', '.join(map(str, running))} shows the fork of no selected "
            "process; name their zygote with --zygote-pid"
        )
    return snapshot


def _add_trace(process: CapturedProcess, recorder: Recorder, recordings: list[Recording]) -> None:
    for recording in recordings:
        if (writes := first_writes(recording, process)) is None:
            continue
        page_size = process.boot_image.table.page_size
        is_exact = not recorder.probed or any(
            fault.address % page_size for faults in recording.faults.values() for fault in faults
        )
        if recorder.probed not in ((), HANDLERS[:1]):
            # Either the speculative or the ordinary handling of a fault may tell only the page.
            writes = [each._replace(is_page_only=not each.address % page_size) for each in writes]
        trace = Trace(recorder.name, recording.lost_samples, is_exact, writes)
        process.extras[TRACE_EXTRA] = trace.to_bytes()
        if trace.lost_samples:
            process.warnings.append(
                f"{recorder.name} lost {counted(trace.lost_samples, 'sample')}, so a page may lack "
                "its writer or be put down to the zygote; trace again on a quieter machine"
            )
        elif all(write.by_zygote for write in writes):
            process.warnings.append(
                f"{recorder.name} recorded its fork but no write of its own, although ART makes "
                "some after each fork; this kernel may take page faults where the recorder "
                "does not see them"
            )
        elif unseen := _changed_without_writer(process, writes):
            process.warnings.append(
                f"{recorder.name} recorded no write to {unseen:,} of its changed pages, so lists "
                "and advice from this trace are incomplete; this kernel may take page faults "
                "where the recorder does not see them"
            )
        if writes and (not is_exact or sum(each.is_page_only for each in writes) > _FEW_PAGES):
            process.warnings.append(
                "where this kernel tells only the page of a write, its writer has a stack and no "
                "object; arm64 tells the address from Linux 5.14"
            )
        return
    process.warnings.append("its pages have no stacks, because the trace did not record its fork")


def _changed_without_writer(process: CapturedProcess, writes: list[TracedWrite]) -> int:
    """Return how many changed pages of the boot image have no write, or 0 if they are only few."""
    mapped = process.boot_image
    size = mapped.table.page_size
    changed = mapped.page_addresses[mapped.pages[differs_from_zygote(mapped, mapped.pages)]]
    count = len(set((changed // size).tolist()) - {write.address // size for write in writes})
    return count if count > max(_FEW_PAGES, _SMALL_SHARE * len(changed)) else 0
