"""Ranks and describes the writes behind the failures of one file's rules."""

from __future__ import annotations

import json
import re
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from enum import IntEnum

from pytest_imgdiag.budgets.judging.coverage import tally
from pytest_imgdiag.budgets.judging.judge import Judge, Judgement, ceiling
from pytest_imgdiag.budgets.judging.locating import locate, locate_accepted
from pytest_imgdiag.budgets.limits import show
from pytest_imgdiag.budgets.rules import (
    ALL_PROCESSES,
    CAUSES,
    CLASSES,
    NAMING_SECTIONS,
    NEW,
    TOTALS,
    UNLISTED,
    Rule,
)
from pytest_imgdiag.budgets.verdict import Culprit, Outcome, Reading
from pytest_imgdiag.metrics.candidates import describe_candidates
from pytest_imgdiag.metrics.catalog import is_placeholder
from pytest_imgdiag.metrics.findings import (
    Change,
    DirtyMethod,
    DirtyObject,
    DirtyPage,
    Holder,
    Value,
)
from pytest_imgdiag.metrics.holders import holder_of
from pytest_imgdiag.metrics.names import (
    COPY_METRICS,
    OWN_CHANGES,
    TOTAL_METRICS,
    UNEXPLAINED_PAGES,
    MetricType,
    metric_type,
)
from pytest_imgdiag.metrics.process_report import ProcessReport, Write, grouped, writes_in
from pytest_imgdiag.metrics.stacks import (
    caller_of,
    describe_stack,
    describe_writer,
    nearest_to_app_first,
)
from pytest_imgdiag.text import and_more, capped, counted

_WRITES_SHOWN = 3
_VALUE_LENGTH = 60
# Culprits past the cap are still named, up to this many for each one that is described.
_NAMES_PER_CULPRIT = 6


class Explainer:
    def __init__(self, judge: Judge, judgements: Iterable[Judgement], cap: int | None) -> None:
        self._judge = judge
        self._cap = cap
        self._has_names = False
        self._failures: dict[ProcessReport, list[tuple[Rule, Reading]]] = {}
        for judgement in judgements:
            self._has_names |= judgement.rule.subject.section in NAMING_SECTIONS
            for reading, process in judgement.readings:
                if process is not None and reading.outcome is Outcome.FAILED:
                    self._failures.setdefault(process, []).append((judgement.rule, reading))
        self._relevances: dict[ProcessReport, Callable[[Write], Relevance]] = {}

    def offenders(self, rule: Rule, reading: Reading, process: ProcessReport) -> dict[str, int]:
        """The classes or fields that are over an ``unlisted`` limit, worst first."""
        failed = reading.outcome is Outcome.FAILED
        allowed = (ceiling(rule.limit, reading.baseline) if failed else rule.limit.warn) or 0
        groups = self._judge.meters[process.image].unlisted(process, rule.subject.name)
        values = {name: tally(process, w, rule.subject.metric) for name, w in groups.items()}
        over = sorted((-value, name) for name, value in values.items() if value > allowed)
        return {name: -value for value, name in over}

    def lines(self, rule: Rule, reading: Reading, process: ProcessReport) -> list[str]:
        section, name, metric, _ = rule.subject
        kind = metric_type(metric)
        if kind.state == "false dirty":
            return describe_false_dirty(process, self._cap)
        if kind.state == "clean" or not (name or metric in (*TOTAL_METRICS, "sole_pages")):
            return []
        writes = self._writes(rule, reading, process)
        # Candidates cost the process's jars and APKs, which a run that only warns should not fetch.
        failed = reading.outcome is Outcome.FAILED
        lines = describe_writes(process, writes, self._relevance_in(process), self._cap, failed)
        if section == CAUSES:
            lines += describe_tables(process, name)
        elif section == UNLISTED and name == CLASSES:
            offenders = self.offenders(rule, reading, process).items()
            named = [f"{offender} ({show(metric, value)})" for offender, value in offenders]
            lines.insert(0, "classes: " + listed(named, self._cap))
        elif section != NEW and not name and kind.of not in ("object", "method"):
            lines += describe_tables(process)
            lines += describe_false_dirty(process, self._cap and self._cap // 3)
        return lines

    def culprits(self, rule: Rule, reading: Reading, process: ProcessReport) -> list[Culprit]:
        """Where the things that ``lines`` describes lie, for a report to lead to their pages."""
        section, name, metric, _ = rule.subject
        kind, new = metric_type(metric), self._judge.meters[process.image].new_writes(process)
        false_dirty = [page for page in process.pages if page.state == "false_dirty"]
        if metric == UNEXPLAINED_PAGES and new:
            return locate(process, self._cap, pages=new.unexplained)
        if kind.state == "false dirty":
            return locate(process, self._cap, pages=false_dirty)
        if kind.state == "clean" or not (name or metric in (*TOTAL_METRICS, "sole_pages")):
            return []
        writes = self._writes(rule, reading, process)
        counts_pages = section != NEW and not name and kind.of not in ("object", "method")
        if section == TOTALS and new and (new.writes or (counts_pages and new.more_unexplained)):
            pages = new.unexplained if counts_pages and new.more_unexplained else []
            culprits = locate(process, self._cap, self._by_name(process, new.writes), pages=pages)
            return culprits + locate_accepted(process, new)
        groups = self._by_name(process, writes)
        if counts_pages:
            return locate(process, self._cap, groups, process.tables, false_dirty)
        tables = [table for table in process.tables if section == CAUSES and table.cause == name]
        return locate(process, self._cap, groups, tables)

    def pages_by_holder(
        self, rule: Rule, reading: Reading, process: ProcessReport
    ) -> dict[Holder, list[int]]:
        """Of the likeliest culprits. A page with no change has a holder only in a trace."""
        section, name, metric, _ = rule.subject
        kind, new = metric_type(metric), self._judge.meters[process.image].new_writes(process)
        unchanged = [page for page in process.pages if page.state == "false_dirty"]
        writes: list[Write] = []
        if metric == UNEXPLAINED_PAGES and new:
            unchanged = new.unexplained
        elif kind.state == "clean" or not (name or metric in (*TOTAL_METRICS, "sole_pages")):
            return {}
        elif kind.state != "false dirty":
            relevance_of = self._relevance_in(process)
            writes = self._writes(rule, reading, process)
            likeliest = [write for write in writes if relevance_of(write) <= Relevance.NEW]
            if likeliest or section == NEW or name or metric not in COPY_METRICS:
                unchanged = []
            writes = likeliest or [write for write in writes if not write[1].runtime_owned]
        seen = [(holder_of(*write), write[1].page) for write in writes]
        return grouped(seen + [(p.writer.holder, p.page) for p in unchanged if p.writer])

    def _by_name(self, process: ProcessReport, writes: list[Write]) -> dict[str, list[Write]]:
        groups = _culprits_among(process, writes, self._relevance_in(process))
        return {group.name: group.writes for group in groups}

    def _writes(self, rule: Rule, reading: Reading, process: ProcessReport) -> list[Write]:
        section, name, metric, _ = rule.subject
        coverage = self._judge.meters[process.image]
        if section == UNLISTED:
            groups = coverage.unlisted(process, name)
            return [w for key in self.offenders(rule, reading, process) for w in groups[key]]
        if section == NEW and (new := coverage.new_writes(process)):
            return new.writes
        if section == CAUSES:
            return process.writes_by_cause.get(name, [])
        if name:
            writes = coverage.covered(process, section).get(name, [])
            return [w for w in writes if metric != OWN_CHANGES or not w[1].runtime_owned]
        objects = [] if metric_type(metric).of == "method" else process.objects
        methods = [] if metric_type(metric).of == "object" else process.methods
        return writes_in([*objects, *methods])

    def _relevance_in(self, process: ProcessReport) -> Callable[[Write], Relevance]:
        if process not in self._relevances:
            self._relevances[process] = self._rank(process)
        return self._relevances[process]

    def _rank(self, process: ProcessReport) -> Callable[[Write], Relevance]:
        coverage = self._judge.meters[process.image]
        # By the identity of their changes, which are not hashable.
        relevances: dict[int, Relevance] = {}

        def mark(writes: Iterable[Write], relevance: Relevance) -> None:
            relevances.update((id(change), relevance) for _, change in writes)

        if self._has_names:
            mark(writes_in(process.objects), Relevance.UNLISTED)
        for section in NAMING_SECTIONS:
            for name, writes in coverage.covered(process, section).items():
                mark(writes if coverage.lists(section, name, process) else (), Relevance.ORDINARY)
        if counterparts := self._judge.counterparts(process):
            known = {f for run in counterparts.by_run for p in run for f in p.writes_by_field}
            for field, writes in process.writes_by_field.items():
                mark(() if field in known or is_placeholder(field) else writes, Relevance.NEW)
        failures = [
            (r, reading) for r, reading in self._failures.get(process, ()) if r.subject.name
        ]
        for rule, reading in failures:
            if rule.subject.section != UNLISTED:
                mark(self._writes(rule, reading, process), Relevance.OVER_LIMIT)
        for rule, reading in failures:
            if rule.subject.section == UNLISTED:
                mark(self._writes(rule, reading, process), Relevance.REFUSED)
        return lambda write: (
            Relevance.RUNTIME_OWNED
            if write[1].runtime_owned
            else relevances.get(id(write[1]), Relevance.ORDINARY)
        )


class Relevance(IntEnum):
    """How likely a write is to be the cause of a failure, from the most to the least."""

    # Unlisted, and over the limit for that.
    REFUSED = 0
    OVER_LIMIT = 1
    NEW = 2
    UNLISTED = 3
    ORDINARY = 4
    RUNTIME_OWNED = 5


_NOTES = {
    Relevance.REFUSED: "unlisted",
    Relevance.OVER_LIMIT: "over its limit",
    Relevance.NEW: "new since the baseline",
    Relevance.UNLISTED: "unlisted",
    Relevance.RUNTIME_OWNED: "runtime-owned",
}


@dataclass
class _WriteGroup:
    name: str
    writes: list[Write]
    relevance: Relevance
    objects: int
    pages: int
    sole_pages: int


def describe_writes(
    process: ProcessReport,
    writes: Iterable[Write],
    relevance_of: Callable[[Write], Relevance],
    cap: int | None,
    with_candidates: bool,
) -> list[str]:
    """A few lines for each field or array, worst first."""
    culprits = _culprits_among(process, writes, relevance_of)
    lines: list[str] = []
    for culprit in culprits[:cap]:
        lines += _describe(process, culprit, cap is not None)
        if with_candidates:
            found = describe_candidates(process, culprit.writes, whole=cap is None)
            lines += [f"  {line}" for line in found]
    if cap is not None and (rest := [culprit.name for culprit in culprits[cap:]]):
        lines.append("also: " + listed(rest, cap))
    return lines


def _culprits_among(
    process: ProcessReport, writes: Iterable[Write], relevance_of: Callable[[Write], Relevance]
) -> list[_WriteGroup]:
    groups = grouped((_culprit_name(write), write) for write in writes)
    culprits = []
    for name, group in groups.items():
        group.sort(key=lambda write: (relevance_of(write), process.writer_of(write) is None))
        metrics = process.tally_writes(group)
        pages, sole = (int(metrics[key] or 0) for key in ("touched_pages", "sole_pages"))
        owners = len({owner for owner, _ in group})
        culprits.append(_WriteGroup(name, group, relevance_of(group[0]), owners, pages, sole))
    return _ranked(culprits)


def describe_false_dirty(process: ProcessReport, cap: int | None) -> list[str]:
    """The pages that were copied although no byte differs, with their writers or suspects."""
    pages = nearest_to_app_first(page for page in process.pages if page.state == "false_dirty")
    shown = pages[:cap]
    lines = [line for page in shown for line in _describe_false_dirty(page, whole=cap is None)]
    return lines + and_more(len(pages) - len(shown))


def _describe_false_dirty(page: DirtyPage, *, whole: bool) -> list[str]:
    lines = describe_writer(page, whole=whole) or [f"page {page.page} ({page.section})"]
    names = [suspect.path or suspect.class_name for suspect in page.suspects[:3]]
    suspects = f": suspects {', '.join(names)}" if names else ""
    return [f"false-dirty {lines[0]}{suspects}", *lines[1:]]


def describe_callers(judgement: Judgement, cap: int | None) -> list[str]:
    """For a limit on copied pages: who wrote them first, over all the processes that it judged."""
    subject = judgement.rule.subject
    kind = metric_type(subject.metric)
    if subject.name or subject.section not in (TOTALS, ALL_PROCESSES) or kind.of != "page":
        return []
    processes = judgement.summed or [process for _, process in judgement.readings if process]
    pages = Counter(
        caller
        for process in processes
        for page in process.pages
        if page.writer and _is_counted(page, kind) and (caller := caller_of(page.writer))
    )
    ranked = sorted(pages, key=lambda caller: (-pages[caller], caller))
    names = capped([f"{caller} ({counted(pages[caller], 'page')})" for caller in ranked], cap)
    where = counted(len(processes), "process", "processes")
    return [f"callers, in {where}: {', '.join(names)}"] if names else []


def _is_counted(page: DirtyPage, kind: MetricType) -> bool:
    by_state = {
        "dirty": True,
        "false dirty": page.state == "false_dirty",
        "private dirty": page.private,
        "differing": page.differing_bytes > 0,
    }
    return by_state.get(kind.state or "", False)


def describe_tables(process: ProcessReport, cause: str | None = None) -> list[str]:
    """The changes that lie in no object or method."""
    pages: dict[str, set[int]] = {}
    for table in process.tables:
        if cause in (None, table.cause):
            pages.setdefault(f"{table.cause} in {table.section}", set()).add(table.page)
    return [f"{name}: {counted(len(found), 'page')}" for name, found in pages.items()]


def listed(names: Sequence[str], cap: int | None) -> str:
    return ", ".join(capped(names, cap and cap * _NAMES_PER_CULPRIT))


def _culprit_name(write: Write) -> str:
    owner, change = write
    # Every int array shares the field int[].[], so only the path tells which one it is.
    if isinstance(owner, DirtyObject) and change.field.endswith(".[]") and owner.path:
        return f"{owner.path} ({change.field})"
    return change.field


def _ranked(culprits: list[_WriteGroup]) -> list[_WriteGroup]:
    """Worst first, except that names which differ only in digits do not crowd out the others."""

    def tier(culprit: _WriteGroup) -> Relevance:
        return max(culprit.relevance, Relevance.OVER_LIMIT)

    culprits.sort(key=lambda c: (tier(c), -c.sole_pages, -c.pages, -c.objects, c.name))
    first = {re.sub(r"\d+", "", culprit.name): culprit.name for culprit in reversed(culprits)}
    leaders = set(first.values())
    return sorted(culprits, key=lambda c: (tier(c), c.name not in leaders))


def _describe(process: ProcessReport, culprit: _WriteGroup, is_capped: bool) -> list[str]:
    noun = "method" if isinstance(culprit.writes[0][0], DirtyMethod) else "object"
    facts = [f"{counted(culprit.objects, noun)} on {counted(culprit.pages, 'page')}"]
    facts += sorted({change.cause for _, change in culprit.writes})
    if culprit.relevance in _NOTES:
        facts.append(_NOTES[culprit.relevance])
    shown = culprit.writes[: _WRITES_SHOWN if is_capped else None]
    lines: list[str] = []
    for owner, change in shown:
        stack = describe_stack(process.writer_of((owner, change)), whole=not is_capped)
        lines += [f"{_place(owner, change)}: {_transition(change)}", *(f"  {s}" for s in stack)]
    lines += and_more(len(culprit.writes) - len(shown))
    return [f"{culprit.name}: {', '.join(facts)}", *(f"  {line}" for line in lines)]


def _place(owner: DirtyObject | DirtyMethod, change: Change) -> str:
    if isinstance(owner, DirtyMethod):
        return owner.name
    place = owner.path or f"{owner.key} at {owner.address:#x}"
    return place if change.index is None else f"{place}[{change.index}]"


def _transition(change: Change) -> str:
    return (
        f"{_value(change.before, change.before_note)} -> {_value(change.after, change.after_note)}"
    )


def _value(value: Value, note: str | None) -> str:
    text = value if isinstance(value, str) else json.dumps(value)
    if note is None:
        return text
    return f"{text} ({note if len(note) <= _VALUE_LENGTH else note[:_VALUE_LENGTH] + '...'})"
