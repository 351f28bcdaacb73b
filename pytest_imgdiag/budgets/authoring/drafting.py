"""Writes a first threshold file from healthy runs."""

import json
import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby
from pathlib import Path

from pytest_imgdiag.budgets.authoring.headroom import HASH_TABLES, Headroom
from pytest_imgdiag.budgets.judging.coverage import require_objects
from pytest_imgdiag.budgets.judging.lookup import Lookup
from pytest_imgdiag.budgets.limits import Limit, spell
from pytest_imgdiag.budgets.reading.load import VERSION
from pytest_imgdiag.budgets.rules import CLASSES, FIELDS, TOTALS, Rule, Subject
from pytest_imgdiag.errors import UsageError
from pytest_imgdiag.metrics.findings import Change, DirtyObject
from pytest_imgdiag.metrics.names import IMAGE, OWN_CHANGES, Cause, Number, class_object_key
from pytest_imgdiag.metrics.report import ImageInfo, ProcessReport, Report
from pytest_imgdiag.patterns import is_pattern, matches
from pytest_imgdiag.text import counted

Limits = dict[Subject, Number]
Sample = tuple[Report, ProcessReport]

_PLAIN_KEY = re.compile(r"[A-Za-z_/][\w.$*\[\]<>/@-]*", re.ASCII)
_COMMENTS = {
    TOTALS: "With room for the pages and objects that ART dirties by itself as a process ages.",
    FIELDS: "Exact. Where ART's own objects have the field too, own_changes leaves them out.",
    CLASSES: "Class<...> counts Class objects. Hash tables change order at each start.",
}
# An entry under ``processes`` needs a rule to miss its process. This one replaces no base rule.
_PRESENCE = Subject(TOTALS, "", "dirty_object_bytes")


def draft_thresholds(reports: Sequence[Report]) -> str:
    """A commented threshold file that all these runs pass."""
    samples = [(report, process) for report in reports for process in report.processes]
    references = sorted({process.against for _, process in samples})
    if len(references) > 1:
        raise UsageError(
            "some of the processes have a zygote and some have none; "
            "write a file for each kind, or give --against image"
        )
    images = [image for report in reports for image in report.images.values()]
    writer = _Writer(images)
    by_name = _limits_by_name(samples, FIELDS)
    shared = _shared(list(by_name.values()))
    shared.pop(_PRESENCE, None)
    lines = [
        f"# Written by `imgdiag budgets init` from {counted(len(samples), 'measurement')}.",
        "# Equal to a limit passes. `imgdiag budgets tighten` lowers the limits as things improve.",
        f"version: {VERSION}",
        f"against: {references[0]}",
        _when(images),
        *writer.commented(shared, FIELDS),
        *_processes(writer, by_name, shared, reports),
    ]
    if zygotes := [(report, zygote) for report in reports for zygote in report.zygotes]:
        limits = _highest(_limits_by_name(zygotes, CLASSES).values())
        lines += [
            "",
            "# The zygote against the image file. Its writes show in no child.",
            "zygote:",
        ]
        lines += [f"  {line}" for line in writer.commented(limits, CLASSES) if line]
    return "\n".join(lines) + "\n"


def _limits_by_name(samples: list[Sample], section: str) -> dict[str, Limits]:
    subjects: dict[str, set[Subject]] = {}
    pages = [Subject(TOTALS, "", metric) for metric in _page_metrics([p for _, p in samples])]
    for report, process in samples:
        found = [*pages, *_subjects(process, report.images[process.image], section)]
        subjects.setdefault(process.name, set()).update(found)
    rules = [Rule(s, Limit(), Path(), 0, Path()) for s in set().union(*subjects.values())]
    headrooms = {report: Headroom(report, rules) for report in {report for report, _ in samples}}
    by_name: dict[str, Limits] = {}
    for report, process in samples:
        limits = {s: headrooms[report].allowance(s, process) for s in subjects[process.name]}
        by_name[process.name] = _highest([by_name.get(process.name, {}), limits])
    return {name: _without_repeats(limits) for name, limits in by_name.items()}


def _without_repeats(limits: Limits) -> Limits:
    """An object has a field once, so there ``own_changes`` can say what ``dirty_objects`` does."""
    return {
        subject: value
        for subject, value in limits.items()
        if subject.metric != OWN_CHANGES
        or subject.name.endswith(".[]")
        or value != limits.get(subject._replace(metric="dirty_objects"))
    }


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


def _subjects(process: ProcessReport, image: ImageInfo, section: str) -> Iterator[Subject]:
    require_objects(process)
    yield Subject(TOTALS, "", "dirty_objects")
    if process.selected_by_name:
        yield _PRESENCE
    writes = ((dirty, c) for dirty in process.objects for c in dirty.changes if not c.runtime_owned)
    for dirty, change in writes:
        name = change.field if section == FIELDS else dirty.class_name
        is_hashed = matches(HASH_TABLES, name)
        # With names missing, a pattern could not be decided.
        if process.against == IMAGE and not image.missing:
            group = _field_group(change) if section == FIELDS else _class_group(dirty)
            name = HASH_TABLES if is_hashed else group
        if section == CLASSES or is_hashed or not is_pattern(name):
            yield Subject(section, name, "dirty_objects")
        if section == FIELDS and not is_hashed:
            yield Subject(section, name, OWN_CHANGES)


def _field_group(change: Change) -> str:
    """Initialising a class sets all its statics, often hundreds, so they share a rule."""
    if change.static and change.cause == Cause.CLASS_INIT:
        return f"{change.field.rpartition('.')[0]}.*"
    return change.field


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


def _shared(many: list[Limits]) -> Limits:
    """The highest of each limit that all processes have, for those of any other name."""
    return {s: value for s, value in _highest(many).items() if all(s in limits for limits in many)}


def _when(images: list[ImageInfo]) -> str:
    facts = {"image_version": {image.image_version for image in images}}
    if all(image.abi for image in images):
        facts["abi"] = {str(image.abi) for image in images}
    conditions = (
        f"{key}: {json.dumps(sorted(values) if len(values) > 1 else min(values))}"
        for key, values in facts.items()
    )
    return f"when: {{{', '.join(conditions)}}}"


def _processes(
    writer: "_Writer", by_name: dict[str, Limits], shared: Limits, reports: Sequence[Report]
) -> Iterator[str]:
    own = {
        _key(name): {s: value for s, value in limits.items() if shared.get(s) != value}
        for name, limits in sorted(by_name.items())
    }
    # Totals alone differ by chance, and are no reason for an entry.
    if not any(subject.name for limits in own.values() for subject in limits):
        own = {key: {_PRESENCE: each[_PRESENCE]} for key, each in own.items() if _PRESENCE in each}
    if own:
        yield from ("", "# A process that is absent is an error, unless it is optional.")
        yield "processes:"
    named = {_key(p.name) for report in reports for p in report.processes if p.selected_by_name}
    runs = [{_key(process.name) for process in report.processes} for report in reports]
    for key, limits in own.items():
        if not limits:
            continue
        yield f"  {key}:"
        if key not in named:
            yield "    optional: true"
        elif not all(key in run for run in runs):
            yield "    optional: true  # selected by name, but some of the runs did not have it"
        yield from (f"    {line}" for lines in writer.sections(limits).values() for line in lines)


class _Writer:
    def __init__(self, images: list[ImageInfo]) -> None:
        self._lookups = [Lookup(image) for image in images]

    def commented(self, limits: Limits, listed: str) -> Iterator[str]:
        for section, lines in self.sections(limits).items():
            yield from ("", f"# {_COMMENTS[section]}", *lines)
        yield from ("", f"# No other {'field' if listed == FIELDS else 'class'} may be written.")
        yield from ("unlisted:", f"  {listed}: {{dirty_objects: 0}}")

    def sections(self, limits: Limits) -> dict[str, list[str]]:
        sections: dict[str, list[str]] = {}
        ordered = sorted(limits, key=lambda s: (list(_COMMENTS).index(s.section), s))
        for (section, name), subjects in groupby(ordered, key=lambda s: (s.section, s.name)):
            entries = [f"{s.metric}: {spell(s.metric, limits[s])}" for s in subjects]
            if name:
                if not all(lookup.has(section, name) for lookup in self._lookups):
                    entries.append("optional: true")
                entries = [f"{_key(name)}: {{{', '.join(entries)}}}"]
            sections.setdefault(section, [f"{section}:"]).extend(f"  {e}" for e in entries)
        return sections


def _key(name: str) -> str:
    """A name as a YAML key. What cannot be typed, and outer spaces, become wildcards."""
    name = re.sub(r"^ +| +$|^$", "*", "".join(c if c.isprintable() else "*" for c in name))
    return name if _PLAIN_KEY.fullmatch(name) else json.dumps(name, ensure_ascii=False)
