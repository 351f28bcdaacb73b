"""Finds the rows of the table of writes that are behind each failure, and the teams behind them."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from enum import IntEnum
from functools import cache

import numpy as np

from pytest_imgdiag.budgets.judging.allowances import Allowance, entries_of_baseline
from pytest_imgdiag.budgets.judging.evaluate import Judge, Judgement
from pytest_imgdiag.budgets.owners import Owners
from pytest_imgdiag.budgets.rules import NAMING_SECTIONS, NEW, UNLISTED, Rule
from pytest_imgdiag.budgets.verdict import Outcome
from pytest_imgdiag.columns import NO_INTS, Column, Ints
from pytest_imgdiag.errors import MeasurementError
from pytest_imgdiag.grouping import grouped
from pytest_imgdiag.history.baseline import Samples, typical
from pytest_imgdiag.metrics.catalog import is_placeholder
from pytest_imgdiag.metrics.change_table import IN_METHOD, IN_OBJECT, IN_TABLE
from pytest_imgdiag.metrics.findings import DirtyPage
from pytest_imgdiag.metrics.names import COPY_METRICS, METRICS, UNEXPLAINED_PAGES, metric_type
from pytest_imgdiag.metrics.process_report import ProcessReport
from pytest_imgdiag.metrics.write_sites import Origin
from pytest_imgdiag.metrics.writes import ProcessRows


class Relevance(IntEnum):
    """How likely a write is to be the cause of a failure, from the most to the least."""

    # Unlisted, and over the limit for that.
    REFUSED = 0
    OVER_LIMIT = 1
    NEW = 2
    UNLISTED = 3
    ORDINARY = 4
    RUNTIME_OWNED = 5


@dataclass
class Blame:
    """What one failure in one process points at. Rows are those of the process's table."""

    # The changes and traced writes, and the pages on which no change can be seen.
    rows: Ints = field(default_factory=NO_INTS.copy)
    pages: list[DirtyPage] = field(default_factory=list)
    # So many of those pages are new, though not which.
    more_pages: int = 0
    # Changes to methods, which a baseline only counts. ``more_methods`` of them are new.
    methods: Ints = field(default_factory=NO_INTS.copy)
    more_methods: int = 0
    # Whether all of that is new, beside the ``known`` rows, which are "accepted" or otherwise.
    is_new: bool = False
    known: Ints = field(default_factory=NO_INTS.copy)
    known_as: str = ""


class Blamer:
    """Explains the failures of the rules that one ``Judge`` has judged."""

    def __init__(self, judge: Judge, judgements: Sequence[Judgement]) -> None:
        self.judge = judge
        self._failures = grouped(
            (process, judgement)
            for judgement in judgements
            for reading, process in judgement.readings
            if reading.outcome is Outcome.FAILED and judgement.rule.subject.name
        )
        self.relevances = cache(self._find_relevances)
        self._against_list = cache(self._find_against_list)
        self._since_baseline = cache(self._find_since_baseline)

    def rows_of(self, process: ProcessReport) -> ProcessRows:
        return self.judge.tables.of(process)

    def what_is_new(self, rule: Rule, process: ProcessReport) -> Blame | None:
        """Return the writes that are new, or ``None`` if nothing tells which are.

        A growth rule compares with the baseline. Other rules try the accepted list first.
        """
        listed = self._against_list(process) if rule.limit.growth is None else None
        return listed or self._since_baseline(process)

    def blame(self, judgement: Judgement, process: ProcessReport) -> Blame:
        """Return what a rule counts in a process. If any of that is new, return only the new."""
        section, name, metric, _ = judgement.rule.subject
        kind, new = metric_type(metric), self.what_is_new(judgement.rule, process)
        table = self.rows_of(process).table
        is_of_pages = section != NEW and not name and kind.of not in ("object", "method")
        counts_pages = is_of_pages or kind.state == "false dirty" or metric == UNEXPLAINED_PAGES
        pages = process.pages if counts_pages else ()
        false_dirty = [page for page in pages if page.state == "false_dirty"]
        if metric == UNEXPLAINED_PAGES and new:
            traced = new.rows[table.is_page[new.rows]]
            return Blame(traced, new.pages if new.more_pages else [], new.more_pages)
        if kind.state == "false dirty":
            if new and new.more_pages:
                return Blame(pages=new.pages, more_pages=new.more_pages)
            return Blame(pages=false_dirty)
        if kind.state == "clean" or metric not in METRICS:
            return Blame()
        rows = self._counted_rows(judgement, process)
        blame = Blame(rows, false_dirty if is_of_pages else [])
        # What is unlisted fails for that, however old it is.
        if new is None or section == UNLISTED:
            return blame
        blame.known_as = new.known_as
        # The locks that a trace names are new writes too, but no rule on changes counts them.
        is_counted = np.isin(new.rows, rows) | (table.is_page[new.rows] & is_of_pages)
        methods, more_pages = np.intersect1d(new.methods, rows), new.more_pages * is_of_pages
        if not (is_counted.any() or more_pages or len(methods)):
            return blame
        return Blame(
            new.rows[is_counted],
            new.pages if more_pages else [],
            more_pages,
            methods,
            new.more_methods if len(methods) else 0,
            is_new=True,
            known=np.intersect1d(new.known, rows) if name else new.known,
            known_as=new.known_as,
        )

    def pages_by_team(self, judgement: Judgement, owners: Owners) -> dict[str | None, int]:
        """Return how many of the likeliest culprits' pages each team owns, the most first."""
        over = [process for _, process in judgement.excesses]
        pages: defaultdict[str | None, set[tuple[int, int]]] = defaultdict(set)
        for process in filter(None, judgement.judged if over == [None] else over):
            blame, table = self.blame(judgement, process), self.rows_of(process).table
            rows = blame.rows[table.holders.codes[blame.rows] >= 0]
            likeliest = rows[self.relevances(process)[rows] <= Relevance.NEW]
            chosen = likeliest if len(likeliest) else rows[~table.runtime_owned[rows]]
            holders = map(table.holders.values.__getitem__, table.holders.codes[chosen])
            seen = list(zip(holders, table.pages[chosen].tolist(), strict=True))
            # A page with no change has a holder only in a trace.
            if not len(likeliest) and (
                not len(rows) or judgement.rule.subject.metric in COPY_METRICS
            ):
                seen += [(page.writer.holder, page.page) for page in blame.pages if page.writer]
            for holder, page in seen:
                for team in owners.of_holder(holder) or (None,):
                    pages[team].add((process.pid, page))
        return {team: len(pages[team]) for team in sorted(pages, key=lambda t: -len(pages[t]))}

    def _counted_rows(self, judgement: Judgement, process: ProcessReport) -> Ints:
        offenders = judgement.offenders.get(process, ())
        return self.judge.values[process.image].rows(judgement.rule.subject, process, offenders)

    def _find_against_list(self, process: ProcessReport) -> Blame | None:
        values = self.judge.values[process.image]
        if not values.has_list:
            return None
        new, table = values.new_writes(process), self.rows_of(process).table
        unnamed = np.setdiff1d(new.unexplained_pages, new.new).tolist()
        more = max(len(unnamed) - new.accepted_pages, 0)
        pages = list(map(table.page, unnamed)) if more else []
        return Blame(new.new, pages, more, known=new.known, known_as="accepted")

    def _find_since_baseline(self, process: ProcessReport) -> Blame | None:
        catalog = self.judge.report.images[process.image].catalog
        try:
            by_run = self.judge.baseline.counterparts(process).by_run
        except MeasurementError:
            return None
        if catalog is None:
            return None
        table, number = self.rows_of(process)
        names = self.judge.values[process.image].entry_names(table)
        new = Allowance(entries_of_baseline(by_run), names, catalog).subtract(number)
        sites = table.sites.at(new.new)
        is_named = ~sites.where(lambda site: is_placeholder(str(site)))
        rows = new.new[is_named & (table.kinds[new.new] == IN_OBJECT)]
        blame = Blame(rows, known=new.known, known_as="in the baseline")
        self._add_methods(blame, process, by_run)
        pages = [page for page in process.pages if page.state == "false_dirty"]
        then = typical(by_run, lambda each: each.totals.get("false_dirty_pages"))
        named = {p.written for run in by_run for each in run for p in each.false_dirty_pages or ()}
        blame.pages = [p for p in pages if not (p.writer and p.writer.path in named - {None})]
        blame.more_pages = 0 if then is None else max(len(pages) - int(then), 0)
        return blame

    def _add_methods(self, blame: Blame, process: ProcessReport, by_run: Samples) -> None:
        """Blame the methods that changed beyond the baseline.

        A history does not name methods. It keeps only how many of them each cause changed.
        """
        own = self.rows_of(process)
        changed = own.where(own.table.origins != Origin.RUNTIME.value, IN_METHOD, IN_METHOD)
        causes = own.table.causes
        for cause in causes.values_in(changed):
            rows = changed[causes.codes[changed] == causes.code_of(cause)]
            then = (each.causes.get(cause, {}) for run in by_run for each in run)
            most = int(max(metrics.get("dirty_methods") or 0 for metrics in then))
            if not most:
                blame.rows = np.union1d(blame.rows, rows)
            elif (excess := own.total(rows, "dirty_methods") - most) > 0:
                # One method can have several causes.
                blame.methods = np.union1d(blame.methods, rows)
                blame.more_methods = max(blame.more_methods, excess)

    def _find_relevances(self, process: ProcessReport) -> Column:
        """Return a ``Relevance`` for each row of the process's table."""
        own, values = self.rows_of(process), self.judge.values[process.image]
        relevances = np.full(len(own.table.pages), Relevance.ORDINARY.value, np.int8)
        sections = [section for section in NAMING_SECTIONS if values.matcher.names(section)]
        if sections:
            relevances[own.where(own.table.kinds != IN_TABLE, last=IN_OBJECT)] = Relevance.UNLISTED
        for section in sections:
            relevances[values.listed_rows(section, process)] = Relevance.ORDINARY
        for new in filter(None, (self._against_list(process), self._since_baseline(process))):
            relevances[new.rows] = Relevance.NEW
        for relevance in (Relevance.OVER_LIMIT, Relevance.REFUSED):
            for each in self._failures.get(process, ()):
                if (each.rule.subject.section == UNLISTED) == (relevance is Relevance.REFUSED):
                    relevances[self._counted_rows(each, process)] = relevance
        relevances[own.table.runtime_owned] = Relevance.RUNTIME_OWNED
        return relevances


def teams_behind(
    judgement: Judgement, blamer: Blamer | None
) -> tuple[list[str], dict[str | None, int]]:
    """Return the teams that own the blamed writes, and their pages.

    If no write has an owner, the teams are those that own the rule's name.
    """
    rule, owners = judgement.rule, judgement.rule.owners
    if owners is None:
        return [], {}
    pages = blamer.pages_by_team(judgement, owners) if blamer else {}
    shares = Counter({team: count for team, count in pages.items() if team})
    if rule.figure_reader and judgement.readings:
        for holder, share in rule.figure_reader.holders().items():
            shares.update(dict.fromkeys(owners.of_holder(holder), share))
    is_named = rule.subject.section in NAMING_SECTIONS or not rule.needs_process
    teams = [team for team, _ in shares.most_common()]
    return teams or list(owners.of_name(rule.subject.name if is_named else "")), pages
