"""Describes the writes and pages behind one rule's failure in one process."""

from collections import Counter
from functools import cached_property

from pytest_imgdiag.budgets.judging.blame import Blame, Blamer
from pytest_imgdiag.budgets.judging.evaluate import Judgement
from pytest_imgdiag.budgets.limits import show
from pytest_imgdiag.budgets.rules import ALL_PROCESSES, CLASSES, TOTALS, UNLISTED
from pytest_imgdiag.budgets.verdict import Culprit, Outcome
from pytest_imgdiag.columns import Ints
from pytest_imgdiag.grouping import grouped
from pytest_imgdiag.metrics.change_table import IN_TABLE
from pytest_imgdiag.metrics.findings import DirtyPage, TableChange
from pytest_imgdiag.metrics.names import MetricType, metric_type
from pytest_imgdiag.metrics.process_report import ProcessReport
from pytest_imgdiag.metrics.stacks import caller_of, describe_writer, nearest_to_app_first
from pytest_imgdiag.reports.failures.locating import locate
from pytest_imgdiag.reports.failures.sentences import WriteGroup, by_cause, describe_causes
from pytest_imgdiag.text import and_more, capped, counted


class Explanation:
    """What a rule blames in a process, as lines and as places: at most ``cap`` of each kind."""

    def __init__(
        self, blamer: Blamer, judgement: Judgement, process: ProcessReport, cap: int | None
    ) -> None:
        self._blamer, self._judgement, self._process, self._cap = blamer, judgement, process, cap
        self._own = blamer.rows_of(process)

    def lines(self, outcome: Outcome) -> list[str]:
        blame, cap, subject = self._blame, self._cap, self._judgement.rule.subject
        lines = []
        if subject[:2] == (UNLISTED, CLASSES):
            offenders = self._judgement.offenders[self._process].items()
            named = [f"{name} ({show(subject.metric, value)})" for name, value in offenders]
            lines.append(f"classes: {', '.join(capped(named, cap))}")
        # Candidates cost the process's jars and APKs, which a run that only warns should not fetch.
        lines += describe_causes(self._process, self._blamed, cap, outcome is Outcome.FAILED)
        lines += self._describe_methods(blame)
        tables = grouped((f"{each.cause} in {each.section}", each.page) for each in self._tables)
        lines += [f"{name}: {counted(len(set(pages)), 'page')}" for name, pages in tables.items()]
        lines += _describe_pages(blame, cap)
        if blame.is_new and len(blame.known):
            lines += self._describe_known(blame)
        elif blame.known_as and self._blamed and not blame.is_new:
            lines.insert(0, f"nothing here is new; these writes are {blame.known_as} or ART's own:")
        return lines

    def new_lines(self) -> list[str]:
        """Describe what is new in a process that adds to a sum."""
        if (new := self._blamer.what_is_new(self._judgement.rule, self._process)) is None:
            return []
        lines = describe_causes(self._process, self._groups(new.rows), self._cap, False)
        return lines + self._describe_methods(new) + _more_pages(new.more_pages)

    def culprits(self) -> list[Culprit]:
        """Return where the things that ``lines`` describes lie."""
        blame, rule = self._blame, self._judgement.rule
        groups = [*self._blamed, *self._method_groups(blame)]
        named = grouped((group.name, write) for group in groups for write in group.writes)
        culprits = locate(self._process, self._cap, named, self._tables, blame.pages)
        is_over_the_list = blame.is_new and rule.limit.growth is None and len(blame.known)
        if is_over_the_list and rule.subject.section == TOTALS:
            name = f"{self._known_count(blame):,} {blame.known_as}"
            known = {name: list(map(self._own.table.write, blame.known.tolist()))}
            culprits += [
                each._replace(is_accepted=True) for each in locate(self._process, 1, known)
            ]
        return culprits

    @cached_property
    def _blame(self) -> Blame:
        return self._blamer.blame(self._judgement, self._process)

    @cached_property
    def _blamed(self) -> list[WriteGroup]:
        return self._groups(self._blame.rows)

    @cached_property
    def _tables(self) -> list[TableChange]:
        """The blamed changes that lie in no object or method."""
        table, rows = self._own.table, self._blame.rows
        rows = rows[(table.kinds[rows] == IN_TABLE) & ~table.is_page[rows]]
        causes = map(table.causes.values.__getitem__, table.causes.codes[rows])
        blamed = set(zip(causes, table.pages[rows].tolist(), strict=True))
        return [each for each in self._process.tables if (each.cause, each.page) in blamed]

    def _groups(self, rows: Ints) -> list[WriteGroup]:
        rows = rows[self._own.table.sites.codes[rows] >= 0]
        if not len(rows):
            return []
        relevances = self._blamer.relevances(self._process)
        return by_cause(self._own, rows, relevances, whole=self._cap is None)

    def _method_groups(self, blame: Blame) -> list[WriteGroup]:
        """Most of the methods are old, so they give way to what is surely new."""
        return self._groups(blame.methods) if self._cap is None or not len(blame.rows) else []

    def _describe_methods(self, blame: Blame) -> list[str]:
        if not blame.more_methods:
            return []
        title = f"{counted(blame.more_methods, 'more method was', 'more methods were')} changed"
        lines = describe_causes(self._process, self._method_groups(blame), self._cap, False)
        return [f"{title}, among these:" if lines else title, *(f"  {line}" for line in lines)]

    def _describe_known(self, blame: Blame) -> list[str]:
        count = counted(self._known_count(blame), "other write is", "other writes are")
        if self._cap is not None:
            return [f"{count} {blame.known_as}"]
        lines = describe_causes(self._process, self._groups(blame.known), None, False)
        return [f"{count} {blame.known_as}:", *(f"  {line}" for line in lines)]

    def _known_count(self, blame: Blame) -> int:
        """Count the known writes as a list names them, so that a collection counts once."""
        names = self._blamer.judge.values[self._process.image].entry_names(self._own.table)
        return len(names.usage(blame.known, of_new_entries=True).codes)


def describe_callers(judgement: Judgement, cap: int | None) -> list[str]:
    """For a limit on copied pages, name who wrote them first in all the processes it judged."""
    subject = judgement.rule.subject
    kind = metric_type(subject.metric)
    if subject.name or subject.section not in (TOTALS, ALL_PROCESSES) or kind.of != "page":
        return []
    pages = Counter(
        caller
        for process in judgement.judged
        for page in (process.pages if process.trace else ())
        if page.writer and _is_counted(page, kind) and (caller := caller_of(page.writer))
    )
    ranked = sorted(pages, key=lambda caller: (-pages[caller], caller))
    names = capped([f"{caller} ({counted(pages[caller], 'page')})" for caller in ranked], cap)
    where = counted(len(judgement.judged), "process", "processes")
    return [f"callers, in {where}: {', '.join(names)}"] if names else []


def _is_counted(page: DirtyPage, kind: MetricType) -> bool:
    by_state = {
        "dirty": True,
        "false dirty": page.state == "false_dirty",
        "private dirty": page.private,
        "differing": page.differing_bytes > 0,
    }
    return by_state.get(kind.state or "", False)


def _describe_pages(blame: Blame, cap: int | None) -> list[str]:
    """Describe the pages that were copied although no byte differs, with writers or suspects."""
    pages, lines = nearest_to_app_first(blame.pages), _more_pages(blame.more_pages)
    if cap is not None and (lines or len(blame.rows)):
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
