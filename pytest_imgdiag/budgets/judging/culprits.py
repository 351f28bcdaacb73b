"""Ranks and describes the writes behind the failures of one file's rules."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field

from pytest_imgdiag.budgets.judging.causes import Relevance, WriteGroup, by_cause, describe_causes
from pytest_imgdiag.budgets.judging.coverage import tally
from pytest_imgdiag.budgets.judging.judge import Judge, Judgement
from pytest_imgdiag.budgets.judging.locating import locate, locate_accepted
from pytest_imgdiag.budgets.judging.new_writes import is_own, writes_by_name
from pytest_imgdiag.budgets.judging.novelty import Novelty, against_list, since_baseline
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
from pytest_imgdiag.grouping import grouped
from pytest_imgdiag.metrics.findings import (
    DirtyMethod,
    DirtyPage,
    Holder,
    TableChange,
    holder_of,
)
from pytest_imgdiag.metrics.names import (
    COPY_METRICS,
    OWN_CHANGES,
    TOTAL_METRICS,
    UNEXPLAINED_PAGES,
    MetricType,
    Number,
    metric_type,
)
from pytest_imgdiag.metrics.process_report import ProcessReport, Write, writes_in
from pytest_imgdiag.metrics.report import ImageInfo
from pytest_imgdiag.metrics.stacks import (
    caller_of,
    describe_writer,
    nearest_to_app_first,
)
from pytest_imgdiag.text import and_more, capped, counted


@dataclass
class _Blame:
    """What one failure in one process points at."""

    writes: list[Write] = field(default_factory=list)
    tables: list[TableChange] = field(default_factory=list)
    pages: list[DirtyPage] = field(default_factory=list)
    more_pages: int = 0
    # Writes to methods, of which ``more_methods`` are new.
    counted: list[Write] = field(default_factory=list)
    more_methods: int = 0
    # Whether all of that is new. The other writes are then only counted.
    is_new: bool = False
    known: list[Write] = field(default_factory=list)
    known_as: str = ""


class Explainer:
    """Says which writes and pages are behind a reading, at most ``cap`` of each kind."""

    def __init__(
        self,
        judge: Judge,
        judgements: Iterable[Judgement],
        images: Mapping[str, ImageInfo],
        cap: int | None,
    ) -> None:
        self._images = images
        self._novelties: dict[ProcessReport, Novelty | None] = {}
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

        def allowed(name: str) -> Number:
            if reading.outcome is not Outcome.FAILED:
                return rule.limit.warn or 0
            if reading.baseline is None:
                return rule.limit.max or 0
            return self._judge.unlisted_ceiling(rule, process, name)

        groups = self._judge.coverages[process.image].unlisted(process, rule.subject.name)
        values = {name: tally(process, w, rule.subject.metric) for name, w in groups.items()}
        ranked = sorted((allowed(name) - value, name) for name, value in values.items())
        return {name: values[name] for room, name in ranked if room < 0}

    def lines(self, rule: Rule, reading: Reading, process: ProcessReport) -> list[str]:
        blame, cap = self._blame(rule, reading, process), self._cap
        lines = []
        if rule.subject.section == UNLISTED and rule.subject.name == CLASSES:
            offenders = self.offenders(rule, reading, process).items()
            named = [f"{name} ({show(rule.subject.metric, value)})" for name, value in offenders]
            lines.append(f"classes: {', '.join(capped(named, cap))}")
        # Candidates cost the process's jars and APKs, which a run that only warns should not fetch.
        failed = reading.outcome is Outcome.FAILED
        lines += describe_causes(process, self._groups(process, blame.writes), cap, failed)
        lines += self._describe_counted(process, blame)
        lines += _describe_tables(blame.tables)
        lines += _describe_pages(blame, cap)
        if blame.known:
            lines += self._describe_known(process, blame)
        elif blame.known_as and blame.writes and not blame.is_new:
            lines.insert(0, f"nothing here is new; these writes are {blame.known_as} or ART's own:")
        return lines

    def culprits(self, rule: Rule, reading: Reading, process: ProcessReport) -> list[Culprit]:
        """Where the things that ``lines`` describes lie, for a report to lead to their pages."""
        blame = self._blame(rule, reading, process)
        groups = [*self._groups(process, blame.writes), *self._counted_groups(process, blame)]
        named = grouped((group.name, write) for group in groups for write in group.writes)
        culprits = locate(process, self._cap, named, blame.tables, blame.pages)
        new = self._judge.coverages[process.image].new_writes(process)
        if new and blame.is_new and rule.subject.section == TOTALS and rule.limit.growth is None:
            culprits += locate_accepted(process, new)
        return culprits

    def pages_by_holder(
        self, rule: Rule, reading: Reading, process: ProcessReport
    ) -> dict[Holder, list[int]]:
        """Of the likeliest culprits. A page with no change has a holder only in a trace."""
        blame, relevance_of = self._blame(rule, reading, process), self._relevance_in(process)
        likeliest = [write for write in blame.writes if relevance_of(write) <= Relevance.NEW]
        writes = likeliest or [write for write in blame.writes if not write[1].runtime_owned]
        are_counted = not blame.writes or rule.subject.metric in COPY_METRICS
        pages = blame.pages if are_counted and not likeliest else []
        seen = [(holder_of(*write), write[1].page) for write in writes]
        return grouped(seen + [(p.writer.holder, p.page) for p in pages if p.writer])

    def novelty(self, rule: Rule, process: ProcessReport) -> Novelty | None:
        """A growth rule asks what is new since the baseline, and others ask the list first."""
        listed, since = self._against_list(process), self._since_baseline(process)
        return (listed or since) if rule.limit.growth is None else since

    def tells_new_from_old(self, judgement: Judgement) -> bool:
        processes = judgement.summed or [process for _, process in judgement.readings if process]
        return any(self.novelty(judgement.rule, process) for process in processes)

    def new_lines(self, rule: Rule, process: ProcessReport) -> list[str]:
        """What is new in a process that adds to a sum."""
        if (novelty := self.novelty(rule, process)) is None:
            return []
        lines = describe_causes(process, self._groups(process, novelty.writes), self._cap, False)
        blame = _Blame(
            novelty.writes, counted=[*novelty.counted], more_methods=novelty.more_methods
        )
        return lines + self._describe_counted(process, blame) + _more_pages(novelty.more_pages)

    def _blame(self, rule: Rule, reading: Reading, process: ProcessReport) -> _Blame:
        section, name, metric, _ = rule.subject
        kind, novelty = metric_type(metric), self.novelty(rule, process)
        false_dirty = [page for page in process.pages if page.state == "false_dirty"]
        new_writes = self._judge.coverages[process.image].new_writes
        if metric == UNEXPLAINED_PAGES and (listed := new_writes(process)) and listed.named:
            more = listed.more_unexplained
            return _Blame(listed.named, pages=listed.unexplained if more else [], more_pages=more)
        if metric == UNEXPLAINED_PAGES or kind.state == "false dirty":
            if novelty and novelty.more_pages:
                return _Blame(pages=novelty.pages, more_pages=novelty.more_pages)
            return _Blame(pages=false_dirty)
        if kind.state == "clean" or not (name or metric in (*TOTAL_METRICS, "sole_pages")):
            return _Blame()
        blame = _Blame(self._writes(rule, reading, process))
        is_of_pages = section != NEW and not name and kind.of not in ("object", "method")
        if is_of_pages:
            blame.tables, blame.pages = process.tables, false_dirty
        elif section == CAUSES:
            blame.tables = [table for table in process.tables if table.cause == name]
        # What is unlisted fails for that, however old it is.
        if novelty is None or section == UNLISTED:
            return blame
        self._narrow_to_new(blame, novelty, process, section, is_of_pages)
        return blame

    def _narrow_to_new(
        self,
        blame: _Blame,
        novelty: Novelty,
        process: ProcessReport,
        section: str,
        is_of_pages: bool,
    ) -> None:
        """If any of the blame is new, keep only that, and set the other writes aside as known."""
        blame.known_as = novelty.known_as
        are_new = {id(change) for _, change in novelty.writes}
        new = [write for write in blame.writes if id(write[1]) in are_new]
        # Locks that a trace has named are among the new writes, but change nothing.
        new += [w for w in novelty.writes if is_of_pages and not w[1].differing_offsets]
        more_pages = novelty.more_pages if is_of_pages else 0
        are_counted = {id(change) for _, change in novelty.counted}
        blame.counted = [write for write in blame.writes if id(write[1]) in are_counted]
        if not (new or more_pages or blame.counted):
            return
        blame.more_methods = novelty.more_methods if blame.counted else 0
        not_known = are_new | are_counted | {id(change) for _, change in novelty.ignored}
        among = writes_in([*process.objects, *process.methods]) if section == NEW else blame.writes
        blame.known = [write for write in among if id(write[1]) not in not_known and is_own(*write)]
        blame.writes, blame.more_pages, blame.is_new = new, more_pages, True
        if is_of_pages:
            blame.pages = novelty.pages if more_pages else []
            blame.tables = blame.tables if self._cap is None else []

    def _counted_groups(self, process: ProcessReport, blame: _Blame) -> list[WriteGroup]:
        """Most of them are old, so they give way to what is surely new."""
        is_shown = self._cap is None or not blame.writes
        return self._groups(process, blame.counted) if is_shown else []

    def _describe_counted(self, process: ProcessReport, blame: _Blame) -> list[str]:
        if not blame.more_methods:
            return []
        title = f"{counted(blame.more_methods, 'more method was', 'more methods were')} changed"
        lines = describe_causes(process, self._counted_groups(process, blame), self._cap, False)
        return [f"{title}, among these:" if lines else title, *(f"  {line}" for line in lines)]

    def _describe_known(self, process: ProcessReport, blame: _Blame) -> list[str]:
        """They are counted as a list names them, so that an array is one write."""
        known = {id(change) for _, change in blame.known}
        count = sum(id(writes[0][1]) in known for writes in writes_by_name(process).values())
        title = f"{counted(count, 'other write is', 'other writes are')} {blame.known_as}"
        if self._cap is not None:
            return [title]
        lines = describe_causes(process, self._groups(process, blame.known), None, False)
        return [f"{title}:", *(f"  {line}" for line in lines)]

    def _groups(self, process: ProcessReport, writes: list[Write]) -> list[WriteGroup]:
        return by_cause(process, writes, self._relevance_in(process), whole=self._cap is None)

    def _against_list(self, process: ProcessReport) -> Novelty | None:
        new = self._judge.coverages[process.image].new_writes(process)
        return against_list(new) if new else None

    def _since_baseline(self, process: ProcessReport) -> Novelty | None:
        if process not in self._novelties:
            then, catalog = self._judge.counterparts(process), self._images[process.image].catalog
            self._novelties[process] = since_baseline(process, then, catalog) if then else None
        return self._novelties[process]

    def _writes(self, rule: Rule, reading: Reading, process: ProcessReport) -> list[Write]:
        section, name, metric, _ = rule.subject
        coverage = self._judge.coverages[process.image]
        if section == UNLISTED:
            groups = coverage.unlisted(process, name)
            return [w for key in self.offenders(rule, reading, process) for w in groups[key]]
        if section == NEW and (new := coverage.new_writes(process)):
            of_methods = {"method": True, "object": False}.get(metric_type(metric).of or "")
            return [w for w in new.writes if of_methods in (None, isinstance(w[0], DirtyMethod))]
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
            self._relevances[process] = self._find_relevances(process)
        return self._relevances[process]

    def _find_relevances(self, process: ProcessReport) -> Callable[[Write], Relevance]:
        coverage = self._judge.coverages[process.image]
        # By the identity of their changes, which are not hashable.
        relevances: dict[int, Relevance] = {}

        def mark(writes: Iterable[Write], relevance: Relevance) -> None:
            relevances.update((id(change), relevance) for _, change in writes)

        if self._has_names:
            mark(writes_in(process.objects), Relevance.UNLISTED)
        for section in NAMING_SECTIONS:
            for name, writes in coverage.covered(process, section).items():
                mark(writes if coverage.lists(section, name, process) else (), Relevance.ORDINARY)
        for novelty in (self._against_list(process), self._since_baseline(process)):
            mark(novelty.writes if novelty else (), Relevance.NEW)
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


def _describe_pages(blame: _Blame, cap: int | None) -> list[str]:
    """The pages that were copied although no byte differs, with their writers or suspects."""
    pages, lines = nearest_to_app_first(blame.pages), _more_pages(blame.more_pages)
    if cap is not None and (lines or blame.writes):
        cap //= 3
    if lines and cap is not None and not any(page.writer for page in pages):
        return [f"{lines[0]}; `imgdiag trace` tells by what"]
    if lines and len(pages) > blame.more_pages:
        lines[0] += f", among these {len(pages):,}:"
    described = [x for page in pages[:cap] for x in _describe_false_dirty(page, whole=cap is None)]
    described += and_more(len(pages) - len(pages[:cap]))
    return lines + [f"  {line}" if lines else line for line in described]


def _more_pages(count: int) -> list[str]:
    pages = counted(count, "more page was", "more pages were")
    return [f"{pages} locked or rewritten"] if count else []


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


def _describe_tables(tables: Iterable[TableChange]) -> list[str]:
    """The changes that lie in no object or method."""
    pages = grouped((f"{table.cause} in {table.section}", table.page) for table in tables)
    return [f"{name}: {counted(len(set(found)), 'page')}" for name, found in pages.items()]
