"""Writes a first threshold file from healthy runs."""

import json
from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby
from pathlib import Path

from pytest_imgdiag.budgets.accepted import AcceptedList
from pytest_imgdiag.budgets.authoring.headroom import Headroom
from pytest_imgdiag.budgets.authoring.known_names import lasting_names
from pytest_imgdiag.budgets.authoring.listing import (
    LEAST_ROOM,
    Sample,
    first_entries,
    rooms,
    samples_of,
)
from pytest_imgdiag.budgets.authoring.spelling import entry_text, yaml_key
from pytest_imgdiag.budgets.judging.coverage import require_objects
from pytest_imgdiag.budgets.judging.lookup import Lookup
from pytest_imgdiag.budgets.judging.scope import is_child_zygote, is_transient_name
from pytest_imgdiag.budgets.limits import Limit, spell
from pytest_imgdiag.budgets.reading.accepted_list import ACCEPTED
from pytest_imgdiag.budgets.reading.conditions import IMAGE_ID
from pytest_imgdiag.budgets.reading.load import VERSION
from pytest_imgdiag.budgets.rules import CLASSES, NEW, TOTALS, Rule, Subject
from pytest_imgdiag.budgets.spare import HASH_TABLES, SPARE_COUNT
from pytest_imgdiag.dex.descriptors import class_object_key
from pytest_imgdiag.errors import UsageError
from pytest_imgdiag.metrics.catalog import is_of_one_build
from pytest_imgdiag.metrics.findings import DirtyObject
from pytest_imgdiag.metrics.measuring.debuggable import is_debuggable
from pytest_imgdiag.metrics.names import IMAGE, UNEXPLAINED_PAGES, Number
from pytest_imgdiag.metrics.process_report import ProcessReport
from pytest_imgdiag.metrics.report import ImageInfo, Report
from pytest_imgdiag.patterns import matches
from pytest_imgdiag.text import counted

Limits = dict[Subject, Number]

_COMMENTS = {
    NEW: "What a process may write beyond the accepted list, and the pages that this may cost.",
    TOTALS: "With room for the pages and objects that ART dirties by itself as a process ages.",
    CLASSES: "Class<...> counts Class objects. Hash tables change order at each start.",
}
# Only a rule under ``processes`` notices that its process is absent. This one replaces no base
# rule. It counts objects and not bytes, which jump when a lock on one large array shows.
_PRESENCE = Subject(TOTALS, "", "dirty_objects")


def draft_thresholds(reports: Sequence[Report], *, of_sweep: bool = False) -> str:
    """A commented threshold file that all these runs pass. That of a sweep expects newcomers."""
    references = sorted({process.against for report in reports for process in report.processes})
    if len(references) > 1:
        raise UsageError(
            "some of the processes have a zygote and some have none; "
            "write a file for each kind, or give --against image"
        )
    images = [image for report in reports for image in report.images.values()]
    writer, samples = _SectionWriter(images), samples_of(reports)
    entries = first_entries(samples)
    shared, own = _process_limits(samples, AcceptedList(tuple(entries)))
    if of_sweep and lasting_names(sample.process for sample in samples):
        # A rule of its own would fail a member of a USAP pool for becoming an app.
        own = {
            name: limits
            for name, limits in own.items()
            if _PRESENCE in limits or not is_transient_name(name)
        }
    head = [
        f"# Written by `imgdiag budgets init` from {counted(len(samples), 'measurement')}.",
        "# Equal to a limit passes. `imgdiag budgets tighten` lowers the limits as things improve.",
        f"version: {VERSION}",
        f"against: {references[0]}",
    ]
    lines = [
        *writer.commented(shared),
        *_processes(writer, own, reports),
        *(_known_processes(reports) if of_sweep else ()),
        *_zygote(writer, reports),
        "",
        "# What the processes are known to write. `imgdiag budgets accept` adds what is new.",
        f"{ACCEPTED}:" if entries else f"{ACCEPTED}: []",
        *(f"  - {entry_text(entry)}" for entry in entries),
    ]
    if not any(map(is_of_one_build, lines)):
        return "\n".join([*head, _when(images, set()), *lines]) + "\n"
    head.append(
        "# Placeholders hold for one build. With --sysroot, a draft has real names instead."
    )
    ids = {sample.process.image for sample in samples}
    return "\n".join([*head, _when(images, ids), *lines]) + "\n"


def _process_limits(
    samples: list[Sample], accepted: AcceptedList
) -> tuple[Limits, dict[str, Limits]]:
    """The limits of every process, and by name those that a process needs of its own."""
    page_metrics = _page_metrics([sample.process for sample in samples])
    shared: Limits = {Subject(NEW, "", metric): room for metric, room in LEAST_ROOM.items()}
    unexplained = Subject(NEW, "", UNEXPLAINED_PAGES)
    if not any(entry.written.kind == UNEXPLAINED_PAGES for entry in accepted.entries):
        del shared[unexplained]
    rules = [Rule(subject, Limit(), Path(), 0, Path(), accepted=accepted) for subject in shared]
    headrooms = {report: Headroom(report, rules) for report in {s.report for s in samples}}
    own: dict[str, Limits] = {
        name: {Subject(NEW, "", m): value for m, value in room.items() if value > LEAST_ROOM[m]}
        for name, room in rooms(samples).items()
    }
    pages = [Subject(TOTALS, "", metric) for metric in page_metrics]
    # A debuggable app is many times dirtier, which must not loosen the others' limits.
    debuggable = {sample.process.name for sample in samples if is_debuggable(sample.process)}
    apart = debuggable if debuggable != own.keys() else set()
    by_name: dict[str, Limits] = {}
    for report, process, _ in samples:
        allowance = headrooms[report].allowance
        totals = {subject: allowance(subject, process) for subject in pages}
        by_name[process.name] = _highest([by_name.get(process.name, {}), totals])
        if process.name in apart:
            own[process.name] = _highest([own[process.name], totals])
        else:
            shared = _highest([shared, totals])
        if process.selected_by_name:
            presence = {_PRESENCE: allowance(_PRESENCE, process)}
            own[process.name] = _highest([own[process.name], presence])
    # If only the totals can see a lock, a small process must not have a large one's room.
    if unexplained not in shared:
        for name, totals in by_name.items():
            own[name] |= {s: n for s, n in totals.items() if n + SPARE_COUNT < shared[s]}
    return shared, {name: limits for name, limits in own.items() if limits}


def _known_processes(reports: Sequence[Report]) -> Iterator[str]:
    processes = (p for r in reports for p in (*r.processes, *filter(is_child_zygote, r.zygotes)))
    if known := lasting_names(processes):
        yield from ("", "# A process of any other name is judged too, but only warns.")
        yield from ("known_processes:", *(f"  - {yaml_key(name)}" for name in known))


def _zygote(writer: "_SectionWriter", reports: Sequence[Report]) -> Iterator[str]:
    zygotes = [(report, zygote) for report in reports for zygote in report.zygotes]
    if not zygotes:
        return
    subjects = {Subject(TOTALS, "", metric) for metric in _page_metrics([z for _, z in zygotes])}
    for report, zygote in zygotes:
        subjects.update(_zygote_subjects(zygote, report.images[zygote.image]))
    rules = [Rule(subject, Limit(), Path(), 0, Path()) for subject in subjects]
    headrooms = {report: Headroom(report, rules) for report in {report for report, _ in zygotes}}
    limits = _highest({s: headrooms[r].allowance(s, z) for s in subjects} for r, z in zygotes)
    yield from ("", "# The zygote against the image file. Its writes show in no child.", "zygote:")
    yield from (f"  {line}" for line in writer.commented(limits) if line)
    yield "  # No other class may be written."
    yield from ("  unlisted:", f"    {CLASSES}: {{dirty_objects: 0}}")


def _page_metrics(processes: list[ProcessReport]) -> list[str]:
    """The best page totals that every run has."""

    def is_measured(metric: str) -> bool:
        return all(process.totals[metric] is not None for process in processes)

    # Against the image, loading alone can copy nearly every page.
    if processes[0].against == IMAGE:
        return ["differing_pages"]
    if is_measured("dirty_pages"):
        return ["dirty_pages"]
    # Without frame numbers, only its being private shows a page rewritten with its own values.
    return ["differing_pages", *filter(is_measured, ["private_dirty_pages"])]


def _zygote_subjects(zygote: ProcessReport, image: ImageInfo) -> Iterator[Subject]:
    require_objects(zygote)
    yield Subject(TOTALS, "", "dirty_objects")
    for dirty in (dirty for dirty in zygote.objects if not dirty.runtime_owned):
        name = dirty.class_name
        # With names missing, a pattern could not be decided.
        if not image.missing:
            name = HASH_TABLES if matches(HASH_TABLES, name) else _class_group(dirty)
        yield Subject(CLASSES, name, "dirty_objects")


def _class_group(dirty: DirtyObject) -> str:
    """Preloading writes to hundreds of Class objects, so they share a rule for each library."""
    if dirty.represents is None:
        return dirty.class_name
    parts = dirty.represents.split(".")
    return class_object_key(f"{parts[0]}.{parts[1]}.*" if len(parts) > 2 else dirty.represents)


def _highest(many: Iterable[Limits]) -> Limits:
    highest: Limits = {}
    for limits in many:
        highest.update((s, max(value, highest.get(s, 0))) for s, value in limits.items())
    return highest


def _when(images: list[ImageInfo], ids: set[str]) -> str:
    facts = {"image_version": {image.image_version for image in images}}
    if all(image.abi for image in images):
        facts["abi"] = {str(image.abi) for image in images}
    if ids:
        facts[IMAGE_ID] = ids
    conditions = (
        f"{key}: {json.dumps(sorted(values) if len(values) > 1 else min(values))}"
        for key, values in facts.items()
    )
    return f"when: {{{', '.join(conditions)}}}"


def _processes(
    writer: "_SectionWriter", by_name: dict[str, Limits], reports: Sequence[Report]
) -> Iterator[str]:
    own = {yaml_key(name): limits for name, limits in sorted(by_name.items())}
    if own:
        yield from ("", "# A process that is absent is an error, unless it is optional.")
        yield "processes:"
    named = {yaml_key(p.name) for report in reports for p in report.processes if p.selected_by_name}
    runs = [{yaml_key(process.name) for process in report.processes} for report in reports]
    for key, limits in own.items():
        yield f"  {key}:"
        if key not in named:
            yield "    optional: true"
        elif not all(key in run for run in runs):
            yield "    optional: true  # selected by name, but some of the runs did not have it"
        yield from (f"    {line}" for lines in writer.sections(limits).values() for line in lines)


class _SectionWriter:
    def __init__(self, images: list[ImageInfo]) -> None:
        self._lookups = [Lookup(image) for image in images]

    def commented(self, limits: Limits) -> Iterator[str]:
        for section, lines in self.sections(limits).items():
            yield from ("", f"# {_COMMENTS[section]}", *lines)

    def sections(self, limits: Limits) -> dict[str, list[str]]:
        sections: dict[str, list[str]] = {}
        ordered = sorted(limits, key=lambda s: (list(_COMMENTS).index(s.section), s))
        for (section, name), subjects in groupby(ordered, key=lambda s: (s.section, s.name)):
            entries = [f"{s.metric}: {spell(s.metric, limits[s])}" for s in subjects]
            if name:
                if not all(lookup.has(section, name) for lookup in self._lookups):
                    entries.append("optional: true")
                entries = [f"{yaml_key(name)}: {{{', '.join(entries)}}}"]
            sections.setdefault(section, [f"{section}:"]).extend(f"  {e}" for e in entries)
        return sections
