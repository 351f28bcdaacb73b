"""Finds out what can be measured on a target, by trying."""

import re
from collections.abc import Iterator
from contextlib import closing, nullcontext, suppress
from dataclasses import replace

from pytest_imgdiag.capture.capturer import Capturer
from pytest_imgdiag.capture.discovery.image_store import ImageStore
from pytest_imgdiag.capture.discovery.process_list import EmptySweepError, ProcessList
from pytest_imgdiag.capture.discovery.survey import LiveProcess, Survey
from pytest_imgdiag.capture.options import CaptureOptions
from pytest_imgdiag.capture.targets.adb import NO_SU, AdbTarget
from pytest_imgdiag.capture.targets.base import CannotTraceError, ReadFile, Target
from pytest_imgdiag.capture.tracing.recorder import PERF, find_recorder
from pytest_imgdiag.errors import BadFileError, MeasurementError
from pytest_imgdiag.metrics.measuring.measure import measure
from pytest_imgdiag.metrics.names import PROCESS_METRICS, TOTAL_METRICS
from pytest_imgdiag.metrics.report import ImageInfo, Report
from pytest_imgdiag.snapshot import pagemap
from pytest_imgdiag.snapshot.model import CapturedProcess, Snapshot, TargetInfo
from pytest_imgdiag.snapshot.selection import NamedPid, Selection
from pytest_imgdiag.text import byte_size, capped, counted
from pytest_imgdiag.tools.doctor.checks import Check, Diagnosis
from pytest_imgdiag.tools.doctor.smaps import MAX_COUNTS, PageCount, count_pages
from pytest_imgdiag.tools.doctor.spaces import check_spaces
from pytest_imgdiag.workflows.attachment import open_target, take_snapshot
from pytest_imgdiag.workflows.targets import TargetOptions

_EVERY_CHILD = Selection(all_processes=True)
_ANY_PROCESS = Selection(names=("*",))
_NAMES_SHOWN = 4
_FURTHER_TRIALS = 2


def diagnose(options: TargetOptions) -> list[Diagnosis]:
    """One diagnosis for each source. Without a selection, a sample of its processes is tried."""
    return [
        _diagnose(Diagnosis(name), source, takes_sample=not options.selects)
        for name, source in sources_of(options).items()
    ]


def sources_of(options: TargetOptions) -> dict[str, TargetOptions]:
    return (options if options.selects else replace(options, all_processes=True)).by_source()


def _diagnose(diagnosis: Diagnosis, options: TargetOptions, takes_sample: bool) -> Diagnosis:
    checks, stage = diagnosis.checks, "target"
    options = replace(options, no_app_images=not options.snapshots)
    try:
        if not options.snapshots:
            with closing(open_target(options)) as target:
                checks += [_describe_target(target.info), _check_root(target)]
                if isinstance(target, AdbTarget):
                    checks += [_check_reader(target), *_check_profiling(target)]
                checks.append(_check_reads(target))
                diagnosis.can_trace, diagnosis.tracing = _check_tracing(target, options)
                stage = "processes"
                if takes_sample:
                    live_processes = _find_art_processes(target, options)
                    checks.append(Check("processes", "ok", _describe_processes(live_processes)))
                    options = replace(options, all_processes=False, pids=_sample(live_processes))
        stage = "capture"
        snapshot = take_snapshot(options, is_trial=True)
        # Without the hooks, which would pass a mere trial on as a result.
        report = measure(snapshot, options.against)
    except (MeasurementError, BadFileError) as error:
        if options.snapshots and isinstance(error, BadFileError):
            raise
        checks.append(Check(stage, "failed", str(error)))
        return diagnosis
    if options.snapshots:
        checks.append(_describe_target(snapshot.target))
    checks += [*_check_trial(snapshot, report), *check_spaces(snapshot, report)]
    if not options.snapshots:
        checks.append(_cross_check(snapshot, options))
    for process in report.processes:
        # Whatever the target, only a zygote's child has the runtime's total.
        own = PROCESS_METRICS if process.zygote_pid else TOTAL_METRICS
        diagnosis.unavailable |= {m: why for m, why in process.unavailable.items() if m in own}
    tried = PROCESS_METRICS if report.zygote_pages else TOTAL_METRICS
    diagnosis.measurable = [name for name in tried if name not in diagnosis.unavailable]
    return diagnosis


def _describe_target(info: TargetInfo) -> Check:
    facts = [info.name, info.abi, f"Linux {info.kernel}", f"{byte_size(info.page_size)} pages"]
    lines = [", ".join(filter(None, facts)), info.fingerprint]
    return Check("target", "ok", "\n".join(filter(None, lines)))


def _check_root(target: Target) -> Check:
    if isinstance(target, AdbTarget):
        route = "adbd" if target.root_route == NO_SU else f"`{target.root_route}`"
        detail = f"through {route}; binary data arrives unchanged"
        if target.root_route.split()[1:] == ["-c"]:
            detail += "\nin Magisk, turn the shell's log and toast off: each starts a Java process"
        return Check("root", "ok", detail)
    (status,) = target.read([ReadFile("/proc/self/status")])
    if isinstance(status, bytes) and re.search(rb"^Uid:\t\d+\t0\t", status, re.M):
        return Check("root", "ok", "running as root")
    return Check("root", "limited", "not root: run as root to read other users' processes")


def _check_reader(target: AdbTarget) -> Check:
    if reason := target.why_no_reader():
        cost = "dd starts once for each run of pages, so a sweep may take minutes"
        return Check("reader", "limited", f"dd reads instead, since {reason}\n{cost}")
    return Check("reader", "ok", "imgdiag's own, which is sent for the run and leaves no file")


def _check_profiling(target: AdbTarget) -> Iterator[Check]:
    """The zygote goes by the first of two properties that is set."""
    groups = ("dalvik.vm", "persist.device_config.runtime_native_boot")
    names = [f"{group}.profilebootclasspath" for group in groups]
    script = "".join(f"echo $(getprop {name} 2>/dev/null);" for name in names)
    values = target.run_script(script).stdout.decode(errors="replace").splitlines()
    for name, value in [each for each in zip(names, values, strict=False) if each[1]][:1]:
        if value == "true":
            cost = "the boot class path is profiled, which makes apps several times dirtier"
            yield Check("profiling", "limited", f"{cost}\nset {name} to false, and restart")


def _check_reads(target: Target) -> Check:
    if not target.copies_what_is_read():
        return Check("reads", "ok", "reading a page leaves it shared")
    lines = [
        "this kernel copies each page that is read, so a capture reads only the dirty ones",
        "the first capture of a process is exact; later ones find every write but count no pages",
        "this trial read no page, so it does not count as a capture; --heap is refused",
    ]
    return Check("reads", "limited", "\n".join(lines))


def _check_tracing(target: Target, options: TargetOptions) -> tuple[bool, Check]:
    """Whether the target can be traced, and with what or why not."""
    try:
        recorder = find_recorder(target, options.simpleperf)
    except CannotTraceError as error:
        return False, Check("tracing", "limited", str(error))
    if recorder.name == PERF:
        advice = "for Java stacks, name a simpleperf with --simpleperf"
        return True, Check("tracing", "limited", f"perf names the written objects; {advice}")
    detail = f"{recorder.program} gives the stack behind each dirty page"
    return True, Check("tracing", "ok", detail)


def _find_art_processes(target: Target, options: TargetOptions) -> list[LiveProcess]:
    """The children of every zygote or, where there are none, any lone ART processes."""
    store = ImageStore(target, options.sysroot, options.image, takes_app_images=False)
    selection = Selection(zygote_pid=options.zygote_pid)
    survey = Survey(target, store, selection, needs_zygote=options.against != "image")
    try:
        return ProcessList(survey, _EVERY_CHILD).live_processes
    except EmptySweepError as error:
        with suppress(EmptySweepError):
            return ProcessList(survey, _ANY_PROCESS).live_processes
        raise MeasurementError(
            f"{error}\nnor any other ART process that this user can read: start one, "
            "give --adb for a device, or give --pid to examine a process"
        ) from error


def _sample(live_processes: list[LiveProcess]) -> tuple[tuple[int, None], ...]:
    """The oldest process of each zygote, which is the least likely to exit."""
    # Start times are in clock ticks, so siblings often share one.
    newest_first = sorted(
        live_processes, key=lambda each: (each.stat.start_time, each.pid), reverse=True
    )
    by_zygote = {live_process.zygote: live_process.pid for live_process in newest_first}
    return tuple((pid, None) for pid in sorted(by_zygote.values()))


def _describe_processes(live_processes: list[LiveProcess]) -> str:
    zygotes = {live_process.zygote for live_process in live_processes if live_process.zygote}
    processes = counted(len(live_processes), "ART process", "ART processes")
    return f"{processes}, {counted(len(zygotes), 'zygote')}"


def _check_trial(snapshot: Snapshot, report: Report) -> Iterator[Check]:
    tried = [f"{each.name} ({each.pid}) against the {each.against}" for each in report.processes]
    yield Check("capture", "ok", "\n".join(capped(tried, _NAMES_SHOWN)))
    if report.gone:
        reasons = [f"{gone.name} ({gone.pid}) {gone.reason}" for gone in report.gone]
        yield Check("gone", "limited", "\n".join(capped(reasons, _NAMES_SHOWN)))
    yield from map(_check_image, report.images.values())
    if snapshot.target.emulates_page_size:
        advice = "use an emulator image with 4 KiB pages, or an arm64 device"
        yield Check("frame numbers", "limited", f"none, since the page size is emulated: {advice}")
    elif all(pagemap.has_frames(process.boot_image.pagemap) for process in snapshot.processes):
        yield Check("frame numbers", "ok", "visible, so copied pages can be told from shared ones")
    else:
        advice = "run as root with CAP_SYS_ADMIN (in a container: --cap-add SYS_ADMIN)"
        yield Check("frame numbers", "limited", f"hidden: {advice}")
    if hidden := sum(
        max(each.maybe_private_pages or 0, each.totals["uncertain_pages"] or 0)
        for each in report.processes
    ):
        advice = "capture again, or turn swap off for exact dirty_pages and private_dirty_pages"
        yield Check(
            "swap", "limited", f"hides the state of {counted(int(hidden), 'page')}: {advice}"
        )
    elif swapped := sum(each.totals["swapped_pages"] or 0 for each in report.processes):
        yield Check("swap", "ok", f"{counted(int(swapped), 'page')} in swap, all accounted for")
    warnings = [*report.warnings, *(text for each in report.processes for text in each.warnings)]
    yield from (Check("warning", "limited", text) for text in dict.fromkeys(warnings))


def _cross_check(snapshot: Snapshot, options: TargetOptions) -> Check:
    """Compare page counts with the kernel's.

    It checks one process of each zygote, since a phone's smaps files are large.
    """
    if snapshot.target.emulates_page_size:
        return Check("smaps", "limited", "not compared, since the page size is emulated")
    processes = {process.zygote: process for process in reversed(snapshot.processes)}.values()
    try:
        with closing(open_target(options)) as target:
            found = {process: _steady_counts(target, process, options) for process in processes}
    except MeasurementError as error:
        return Check("smaps", "limited", f"not compared: {error}")
    lines = [
        f"{process.name} ({process.pid}): "
        + (", ".join(map(str, counts)) or "no mapping holds the image alone")
        for process, counts in found.items()
    ]
    if not all(each.agrees for counts in found.values() for each in counts):
        advice = "if it also does with --pause, trust no page count, and report it with --save FILE"
        return Check("smaps", "failed", "\n".join([f"differs from the capture; {advice}", *lines]))
    if not all(found.values()):
        return Check("smaps", "limited", "\n".join(["not compared for every process", *lines]))
    return Check("smaps", "ok", "\n".join(["agrees with the trial capture", *lines]))


def _steady_counts(
    target: Target, process: CapturedProcess, options: TargetOptions
) -> list[PageCount]:
    """Count a process's pages, and capture it again if they differ from the kernel's.

    A running process may write between the capture and the look at its smaps.

    A page that is in swap, or that the kernel is moving, leaves the private pages uncompared.
    """
    selection = Selection((NamedPid(process.pid, None),), zygote_pid=options.zygote_pid)
    how = CaptureOptions(
        sysroot=options.sysroot,
        image=options.image,
        needs_zygote=False,
        app_images=False,
        zygote_spaces=False,
        other_spaces=False,
        is_trial=True,
    )
    capturer, counts = Capturer(target), count_pages(target, process)
    pids = [each.pid for each in (process, process.zygote) if each]
    for _ in range(_FURTHER_TRIALS):
        if len(counts) == MAX_COUNTS and all(each.agrees for each in counts):
            break
        with target.paused(pids) if options.pause else nullcontext():
            again = count_pages(target, *capturer.capture(selection, how).processes)
        # A trial that compared less must not overturn a difference.
        if len(again) > len(counts) or (
            len(again) == len(counts) and not all(each.agrees for each in counts)
        ):
            counts = again
    return counts


def _check_image(image: ImageInfo) -> Check:
    facts = [f"version {image.image_version}", f"{image.pointer_size * 8}-bit"]
    detail = f"{image.components[0].path}: {', '.join(facts)}"
    if not image.missing:
        return Check("image", "ok", f"{detail}, all names found")
    advice = "give --sysroot a tree of the same build for the names in:"
    lines = [detail, advice, *capped(image.missing, _NAMES_SHOWN)]
    return Check("image", "limited", "\n".join(lines))
