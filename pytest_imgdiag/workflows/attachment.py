"""An open source of snapshots: this machine, a device or a snapshot file."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from functools import cache, cached_property, partial
from typing import TYPE_CHECKING

from pytest_imgdiag.capture.options import CaptureOptions
from pytest_imgdiag.capture.targets.base import Target
from pytest_imgdiag.errors import MeasurementError, UsageError
from pytest_imgdiag.files import StrPath
from pytest_imgdiag.metrics.names import IMAGE
from pytest_imgdiag.process_names import stable_name
from pytest_imgdiag.snapshot.model import CapturedProcess, Snapshot
from pytest_imgdiag.snapshot.selection import NamedPid, Selection, select_from
from pytest_imgdiag.text import printable, with_pid
from pytest_imgdiag.workflows.flags import TARGET_FLAGS
from pytest_imgdiag.workflows.targets import TargetOptions, parse_target

if TYPE_CHECKING:
    from pytest_imgdiag.capture.capturer import Capturer
    from pytest_imgdiag.dex.field_accesses import FieldAccess
    from pytest_imgdiag.metrics.process_report import ProcessReport
    from pytest_imgdiag.metrics.report import Report
    from pytest_imgdiag.workflows.store_search import StoreSearch


class Attachment:
    """A connection to the selected processes. Use it in a ``with`` block, or close it."""

    def __init__(self, options: TargetOptions) -> None:
        self.options = options.only_source()
        self.has_captured = False
        # A gate turns off those that none of its rules reads.
        self.reads_zygote_spaces = self.reads_other_spaces = True
        self._target: Target | None = None
        self._is_closed = False

    def capture(self) -> Snapshot:
        """Read the processes as they are now."""
        return self._capture(is_trial=False)

    def _capture(self, *, is_trial: bool) -> Snapshot:
        options = self.options
        selection = _selection(options)
        if options.snapshots:
            snapshot = self._replay(selection)
        else:
            how = self._capture_options(needs_zygote=options.against != IMAGE)
            snapshot = self._capturer.capture(selection, replace(how, is_trial=is_trial))
        if not snapshot.processes:
            reasons = "".join(
                f"; {gone.name} ({gone.pid}): {gone.reason}" for gone in snapshot.gone
            )
            raise MeasurementError(f"no process could be measured{reasons}")
        self.has_captured = True
        return snapshot

    def report(self, snapshot: Snapshot | None = None) -> Report:
        """Measure a snapshot, by default a new one."""
        return self._measure(snapshot or self.capture(), self.options.against, before=None)

    def capture_before(self) -> Snapshot:
        """A capture for ``report_since``, which makes sense of live processes only."""
        if self.options.snapshots:
            raise MeasurementError(
                f"{self.options.snapshots[0]} is a recording, in which nothing can change; "
                "measuring a test or a block needs a live process"
            )
        return self.capture()

    def report_since(self, before: Snapshot) -> Report:
        """Capture again, and measure each process against itself in an earlier snapshot.

        A process that has started since is measured against its zygote.
        """
        after = self.capture()
        warnings = [*before.warnings, *after.warnings, *_restarts(before, after)]
        return self._measure(replace(after, warnings=warnings), None, before=before)

    @contextmanager
    def trace(self) -> Iterator[TracedBlock]:
        """Trace the zygotes for a block, and then capture the selected processes forked in it."""
        # Only a trace needs these, and they load numpy.
        from pytest_imgdiag.capture.tracing.recorder import find_recorder
        from pytest_imgdiag.capture.tracing.tracer import attach_recorders

        options, p = self.options, self.options.flag_prefix
        if options.snapshots:
            raise UsageError(f"a trace needs a live zygote; {options.snapshots[0]} is a recording")
        if options.pids:
            raise UsageError(
                f"a trace captures processes that do not exist yet, so they have no {p}pid; "
                f"select them with {p}name, {p}children-of or {p}all"
            )
        self._capturer.target.begin_capture()
        recorder = find_recorder(self._capturer.target, options.simpleperf)
        how = self._capture_options(needs_zygote=True)
        block = TracedBlock(self)
        with ExitStack() as stack:
            capture = attach_recorders(stack, self._capturer, recorder, _selection(options), how)
            yield block
            block._snapshot = capture()
        self.has_captured = True

    def close(self) -> None:
        """Disconnect. Reports stay usable, but can no longer look up candidates in the jars."""
        self._is_closed = True
        if self._target:
            self._target.close()

    def __enter__(self) -> Attachment:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _measure(self, now: Snapshot, against: str | None, before: Snapshot | None) -> Report:
        # Local, since a capture that is only saved measures nothing.
        from pytest_imgdiag.metrics.measuring.measure import measure

        report = measure(now, against, before=before)
        report.source = self.options.label
        if self.options.selects:
            report.is_from_sweep = _selection(self.options).is_sweep
            report.asked_for = None if report.is_from_sweep else self.options.names
        if self.options.snapshots:
            chosen = {process.pid for process in now.processes}
            if others := [p for p in self._recorded.processes if p.pid not in chosen]:
                unselected = replace(now, processes=others)
                report.measure_unselected = partial(self._measure, unselected, against, None)
        if self._target or self.options.sysroot:
            self._offer_candidates(report, now)
        return self.options.hooks.finish(report)

    def _offer_candidates(self, report: Report, snapshot: Snapshot) -> None:
        """Nothing is read until a field's candidates are shown. After ``close``, no target is."""

        @cache
        def search() -> StoreSearch:
            # Local, since a run that passes searches nothing.
            from pytest_imgdiag.workflows.store_search import StoreSearch

            sysroot = self.options.sysroot
            return StoreSearch(report, lambda: None if self._is_closed else self._target, sysroot)

        def find(
            process: CapturedProcess, measured: ProcessReport, field: str
        ) -> list[FieldAccess] | None:
            return search().accesses_to(process, measured, field)

        def offer(processes: list[ProcessReport]) -> list[ProcessReport]:
            for process in processes:
                for part in (process, process.runtime or process, *process.app_images.values()):
                    part.find_accesses = partial(find, by_pid[process.pid])
            return processes

        by_pid = {p.pid: p for child in snapshot.processes for p in (child.zygote, child) if p}
        offer(report.processes)
        measure_zygotes = report.measure_zygotes
        report.measure_zygotes = lambda: offer(measure_zygotes())

    def _capture_options(self, *, needs_zygote: bool) -> CaptureOptions:
        options = self.options
        return CaptureOptions(
            pause=options.pause,
            min_age=options.min_age,
            settle=options.settle,
            gc=options.gc,
            heap=options.heap,
            dex_pages=options.dex_pages,
            app_images=not options.no_app_images,
            zygote_spaces=self.reads_zygote_spaces,
            other_spaces=self.reads_other_spaces,
            sysroot=options.sysroot,
            image=options.image,
            progress=options.progress,
            needs_zygote=needs_zygote,
        )

    @cached_property
    def _capturer(self) -> Capturer:
        # Local, since a replay reads no process.
        from pytest_imgdiag.capture.capturer import Capturer

        self._target = open_target(self.options)
        return Capturer(self._target)

    def _replay(self, selection: Selection) -> Snapshot:
        snapshot = select_from(self._recorded, selection)
        _require_waits(self.options, snapshot)
        idle = _flags_without_effect(self.options, snapshot)
        return replace(snapshot, warnings=[*snapshot.warnings, *idle])

    @cached_property
    def _recorded(self) -> Snapshot:
        # Local, since a live capture opens no archive.
        from pytest_imgdiag.snapshot.file import load_snapshot

        return load_snapshot(self.options.snapshots[0])


class TracedBlock:
    """The processes that were forked in a traced block, once it has ended."""

    def __init__(self, attachment: Attachment) -> None:
        self._attachment = attachment
        self._snapshot: Snapshot | None = None

    @property
    def snapshot(self) -> Snapshot:
        """What was captured at the block's end. Until then it raises ``UsageError``."""
        if self._snapshot is None:
            raise UsageError(
                "a trace has no snapshot until its with block has ended without an error"
            )
        return self._snapshot

    @cached_property
    def report(self) -> Report:
        """The snapshot's measurement, in which each dirty page has its ``writer``."""
        return self._attachment.report(self.snapshot)


def _restarts(before: Snapshot, after: Snapshot) -> Iterator[str]:
    """Yield a warning for each process that has a successor. One that has none is an error."""
    earlier, later = ({(p.pid, p.start_time): p for p in s.processes} for s in (before, after))
    successors = {stable_name(p.name): p for key, p in later.items() if key not in earlier}
    reasons = {gone.pid: gone.reason for gone in after.gone}
    for process in (process for key, process in earlier.items() if key not in later):
        who = with_pid(printable(process.name), process.pid)
        if not (successor := successors.get(stable_name(process.name))):
            reason = reasons.get(process.pid, "has exited, or no longer matches the selection")
            raise MeasurementError(f"what {who} dirtied is unknown: it {reason}")
        yield f"{who} exited meanwhile, so its successor, process {successor.pid}, was measured"


def _selection(options: TargetOptions) -> Selection:
    return Selection(
        pids=tuple(NamedPid(*pid) for pid in options.pids),
        names=options.names,
        children_of=options.children_of,
        all_processes=options.all_processes or not options.selects,
        zygote_pid=options.zygote_pid,
    )


def open_target(options: TargetOptions) -> Target:
    """The machine of one live source: a plugin's, an adb device or this one."""
    supplied = options.hooks.call("pytest_imgdiag_target", options=options)
    if supplied is not None and not isinstance(supplied, Target):
        raise MeasurementError(
            f"pytest_imgdiag_target returned a {type(supplied).__name__}; "
            "return a pytest_imgdiag.Target or None"
        )
    if supplied:
        return supplied
    if options.adb or options.serials:
        from pytest_imgdiag.capture.targets.adb import AdbTarget  # Local: only a device needs it.

        deadline = {} if options.timeout is None else {"timeout": options.timeout}
        return AdbTarget(next(iter(options.serials), None), su=options.su, **deadline)

    from pytest_imgdiag.capture.targets.local import LocalTarget  # Local: a device needs none.

    return LocalTarget()


def _require_waits(options: TargetOptions, snapshot: Snapshot) -> None:
    """Refuse a snapshot that was taken without a wait that is asked for: its figures differ."""
    recorded, file, p = snapshot.conditions, options.snapshots[0], options.flag_prefix
    for process in snapshot.processes:
        if process.age_seconds < options.min_age:
            raise MeasurementError(
                f"{with_pid(printable(process.name), process.pid)} was {process.age_seconds:g} s "
                f"old in {file}, but must be {options.min_age:g} s old, since pages get dirty "
                f"with age; capture it again with --min-age={options.min_age:g}"
            )
    unmet = {
        "settle": options.settle and not recorded.settled,
        "gc": options.gc and not recorded.collected_garbage,
    }
    for name in filter(unmet.get, unmet):
        raise MeasurementError(
            f"{p}{name} was given, but {file} was captured without it; "
            f"capture it again with --{name}"
        )


def _flags_without_effect(options: TargetOptions, snapshot: Snapshot) -> list[str]:
    unmet = {
        "pause": options.pause and not snapshot.conditions.paused,
        "no-app-images": options.no_app_images and any(p.app_images for p in snapshot.processes),
    }
    return [
        f"{options.flag_prefix}{name} has no effect: {options.snapshots[0]} was captured without it"
        for name, is_unmet in unmet.items()
        if is_unmet
    ]


def attach(
    pid: int | str | Iterable[int | str] = (),
    *,
    name: str | Iterable[str] = (),
    children_of: int | Iterable[int] = (),
    all_processes: bool = False,
    zygote_pid: int | None = None,
    adb: bool = False,
    serial: str | None = None,
    snapshot: StrPath | None = None,
    against: str | None = None,
    image: StrPath | None = None,
    sysroot: StrPath | None = None,
    pause: bool = False,
    min_age: float = 0,
    settle: bool = False,
    gc: bool = False,
    timeout: float | None = None,
    su: str | None = None,
    simpleperf: StrPath | None = None,
    no_app_images: bool = False,
) -> Attachment:
    """Select processes to capture. Each argument means what the flag of its name does."""
    arguments = {**locals(), "all": all_processes}
    given = {flag.field: arguments[flag.name.replace("-", "_")] for flag in TARGET_FLAGS}
    return Attachment(parse_target(given, flag_prefix=""))


def take_reports(options: TargetOptions) -> list[Report]:
    """One report for each source, with the plugins' hooks applied."""
    return [take_report(source) for source in options.by_source().values()]


@contextmanager
def open_reports(options: TargetOptions) -> Iterator[list[Report]]:
    """One report for each source. In the block, candidates can still be sought on the targets."""
    with ExitStack() as stack:
        sources = options.by_source().values()
        yield [stack.enter_context(Attachment(source)).report() for source in sources]


def take_report(options: TargetOptions) -> Report:
    """The report of the only source."""
    with Attachment(options) as attachment:
        return attachment.report()


def take_snapshot(options: TargetOptions, *, is_trial: bool = False) -> Snapshot:
    """The snapshot of the only source. ``is_trial`` is as in ``CaptureOptions``."""
    with Attachment(options) as attachment:
        return attachment._capture(is_trial=is_trial)
