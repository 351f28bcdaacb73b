"""From a Snapshot to a Report."""

from dataclasses import dataclass, field

from pytest_imgdiag.art.image import Image
from pytest_imgdiag.errors import BadFileError, MeasurementError, UsageError, require_argument
from pytest_imgdiag.grouping import grouped
from pytest_imgdiag.metrics.measuring.attribution import Pairing, attribute
from pytest_imgdiag.metrics.measuring.image_index import ImageIndex
from pytest_imgdiag.metrics.measuring.profiling import PROFILING_WARNING, is_profiled
from pytest_imgdiag.metrics.measuring.spaces import Measured, add_spaces, copied_pages
from pytest_imgdiag.metrics.measuring.writers import add_writers
from pytest_imgdiag.metrics.names import BEFORE, IMAGE, ZYGOTE
from pytest_imgdiag.metrics.process_report import ProcessReport
from pytest_imgdiag.metrics.report import ImageInfo, Report
from pytest_imgdiag.snapshot.model import CapturedProcess, MappedImage, Snapshot
from pytest_imgdiag.snapshot.trace import trace_of
from pytest_imgdiag.text import with_pid


def measure(
    snapshot: Snapshot, against: str | None = None, *, before: Snapshot | None = None
) -> Report:
    """Measure every process of a snapshot.

    ``against`` is ``"zygote"`` or ``"image"``. By default a process that has a zygote is measured
    against that, and any other against the image. With ``before``, an earlier snapshot of the
    same processes, each is measured against itself, or against its zygote if it is new.
    """
    require_argument("snapshot", snapshot, Snapshot, "a Snapshot, as load_snapshot() gives")
    require_argument("before", before, Snapshot | None, "a Snapshot, as capture() gives")
    allowed = (None, ZYGOTE, IMAGE) if before is None else (None, BEFORE)
    if against not in allowed:
        raise UsageError(f"cannot measure against {against!r}: use {' or '.join(allowed[1:])}")
    measurer = _Measurer()
    processes = measurer.processes(
        [(process, *_reference(process, against, before)) for process in snapshot.processes]
    )
    zygotes = list(dict.fromkeys(p.zygote for p in snapshot.processes if p.zygote is not None))
    zygote_pages = {zygote.pid: copied_pages(zygote) for zygote in zygotes}
    zygotes = [zygote for zygote in zygotes if _is_read_whole(zygote)]
    boot_images = dict.fromkeys(process.boot_image.image for process in snapshot.processes)
    warnings = [*snapshot.warnings, *(text for image in boot_images for text in image.warnings)]
    return Report(
        snapshot.target,
        measurer.images,
        processes,
        snapshot.captured_at,
        list(snapshot.gone),
        snapshot.conditions,
        list(dict.fromkeys(warnings)),
        lambda: measurer.processes([(zygote, IMAGE, None) for zygote in zygotes]),
        is_from_sweep=snapshot.is_sweep,
        zygote_pages=zygote_pages,
        zygote_images=measurer.zygote_images,
    )


def _reference(
    process: CapturedProcess, against: str | None, before: Snapshot | None
) -> tuple[str, CapturedProcess | None]:
    who = with_pid(process.name, process.pid)
    if before is not None:
        for earlier in before.processes:
            is_same = (earlier.pid, earlier.start_time) == (process.pid, process.start_time)
            if is_same and earlier.boot_image.image.id == process.boot_image.image.id:
                return BEFORE, earlier
        if process.zygote is None:
            raise MeasurementError(
                f"{who} is not in the earlier snapshot; it has started since, "
                "and has no zygote to be measured against"
            )
    if against != IMAGE and process.zygote is not None:
        return ZYGOTE, process.zygote
    if against == ZYGOTE:
        raise MeasurementError(
            f"{who} has no zygote: its parent does not map the same image at the same address; "
            "name the zygote's pid, or measure against the image"
        )
    if not _is_read_whole(process):
        raise MeasurementError(
            f"{who} cannot be measured against the image: its kernel copies each page that is "
            "read, so most pages were not; capture it with --against image"
        )
    return IMAGE, None


def _is_read_whole(process: CapturedProcess) -> bool:
    images = (process.boot_image, *process.app_images)
    return not any(mapped.unknown_pages().any() for mapped in images)


@dataclass
class _Measurer:
    images: dict[str, ImageInfo] = field(default_factory=dict)
    zygote_images: dict[str, ImageInfo] = field(default_factory=dict)
    _indexes: dict[Image, ImageIndex] = field(default_factory=dict)

    def processes(
        self, wanted: list[tuple[CapturedProcess, str, CapturedProcess | None]]
    ) -> list[ProcessReport]:
        """Measure processes. Those with the same image and kind of reference go together."""
        alike = grouped(
            (
                (self._index(process.boot_image), against),
                (row, Pairing(process, process.boot_image, other.boot_image if other else None)),
            )
            for row, (process, against, other) in enumerate(wanted)
        )
        reports: dict[int, ProcessReport] = {}
        for (index, against), members in alike.items():
            rows, pairings = zip(*members, strict=True)
            reports.update(zip(rows, attribute(index, against, pairings), strict=True))
        measured = []
        for row, (process, against, other) in enumerate(wanted):
            self._complete(reports[row], process, other.boot_image if other else None)
            measured.append(Measured(process, reports[row], other if against == BEFORE else None))
        self.zygote_images |= add_spaces(measured, self._index)
        return [each.report for each in measured]

    def _complete(
        self, report: ProcessReport, process: CapturedProcess, reference: MappedImage | None
    ) -> None:
        boot = process.boot_image
        report.selected_by_name = process.selected_by_name
        report.oom_score_adj = process.oom_score_adj
        if is_profiled(report, boot.image.version):
            report.warnings.append(PROFILING_WARNING)
        if report.against == ZYGOTE and reference and (trace := trace_of(process)):
            add_writers(report, trace, self._index(boot), boot, reference)
        for app in process.app_images:
            name = app.image.components[0].name
            if name in report.components or name in report.app_images:
                name = app.image.components[0].path
            try:
                (own,) = attribute(self._index(app), IMAGE, [Pairing(process, app, None)])
                # Describing them reads more of the image, where damage may show.
                _ = own.objects, own.methods, own.pages
            except BadFileError as error:
                # App images count in no total, so one that is damaged spoils nothing else.
                report.warnings.append(f"app image not measured: {error}")
            else:
                report.app_images[name] = own
                report.warnings += app.image.warnings

    def _index(self, mapped: MappedImage) -> ImageIndex:
        if mapped.image not in self._indexes:
            self._indexes[mapped.image] = ImageIndex(mapped.table)
            self.images[mapped.image.id] = self._indexes[mapped.image].info
        return self._indexes[mapped.image]
