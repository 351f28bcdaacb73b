"""Describes the writes and pages behind one rule's failure in one process."""

from collections import Counter
from collections.abc import Iterable, Iterator
from functools import cached_property

from pytest_imgdiag.budgets.judging.blame import Blame, Blamer
from pytest_imgdiag.budgets.judging.evaluate import Judgement
from pytest_imgdiag.budgets.limits import show
from pytest_imgdiag.budgets.rules import ALL_PROCESSES, CLASSES, TOTALS, UNLISTED
from pytest_imgdiag.budgets.verdict import Culprit
from pytest_imgdiag.columns import Ints
from pytest_imgdiag.grouping import grouped
from pytest_imgdiag.metrics.change_table import IN_TABLE
from pytest_imgdiag.metrics.findings import DirtyPage, Holder, holder_of
from pytest_imgdiag.metrics.names import MetricType, metric_type
from pytest_imgdiag.metrics.process_report import ProcessReport
from pytest_imgdiag.metrics.stacks import caller_of, describe_writer, nearest_to_app_first
from pytest_imgdiag.reports.failures.merging import culprit_lines, together
from pytest_imgdiag.reports.failures.sentences import WriteGroup, by_cause, culprit_of
from pytest_imgdiag.text import and_more, capped, counted, printable


class Explanation:
    """What a rule blames in a process: at most ``cap`` writes, and fewer pages beside those."""

    def __init__(
        self,
        blamer: Blamer,
        judgement: Judgement,
        process: ProcessReport,
        cap: int | None,
        *,
        with_candidates: bool = False,
    ) -> None:
        self._blamer, self._judgement, self.process, self._cap = blamer, judgement, process, cap
        self._with_candidates = with_candidates
        self._own = blamer.rows_of(process)

    @cached_property
    def blame(self) -> Blame:
        """Return the writes to blame. A sum blames only what is new in each of its processes."""
        if self._judgement.rule.subject.section == ALL_PROCESSES:
            return self._blamer.what_is_new(self._judgement.rule, self.process) or Blame()
        return self._blamer.blame(self._judgement, self.process)

    @cached_property
    def culprits(self) -> list[Culprit]:
        """The writes, then ART's tables, then the pages on which no change can be seen."""
        blame, cap = self.blame, self._cap
        groups = self._groups(blame.rows)
        # Most of the methods are old, so they give way to what is surely new.
        methods = self._groups(blame.methods) if cap is None or not len(blame.rows) else []
        pages = list(self._of_pages())
        page_cap = cap // 3 if cap and (blame.more_pages or len(blame.rows)) else cap
        page_cap = page_cap if len(pages) > 1 else None
        shown = [
            *map(self._of_group, groups[:cap]),
            *(_doubted(self._of_group(m)) for m in methods[:cap]),
        ]
        shown += [*self._of_tables(), *pages[:page_cap]]
        groups += methods
        rest = [*map(self._located, groups[len(groups[:cap]) :]), *pages[len(pages[:page_cap]) :]]
        shown += [together(name, rest)._replace(left_out=len(rest)) for name in and_more(len(rest))]
        return list(map(self._completed, shown))

    def accepted(self) -> list[Culprit]:
        """For a total that is over the list, return one culprit for all that the list accepts."""
        blame, rule = self.blame, self._judgement.rule
        is_over_the_list = blame.is_new and rule.limit.growth is None and len(blame.known)
        if not (is_over_the_list and rule.subject.section == TOTALS):
            return []
        name = f"{self._known_count(blame):,} {blame.known_as}"
        known = together(name, list(map(self._located, self._groups(blame.known))))
        return [self._completed(known._replace(is_accepted=True))]

    def remarks(self) -> Iterator[str]:
        """Say what the culprits do not: which names are over, and how many of them are new."""
        blame, subject = self.blame, self._judgement.rule.subject
        if subject[:2] == (UNLISTED, CLASSES):
            offenders = self._judgement.offenders[self.process].items()
            named = [f"{name} ({show(subject.metric, value)})" for name, value in offenders]
            yield f"classes: {', '.join(capped(named, self._cap))}"
        if (
            blame.known_as
            and len(blame.rows)
            and not blame.is_new
            and subject.section != ALL_PROCESSES
        ):
            yield f"nothing here is new; these writes are {blame.known_as} or ART's own"
        if blame.more_methods:
            methods = counted(blame.more_methods, "more method was", "more methods were")
            are_shown = self._cap is None or not len(blame.rows)
            yield f"{methods} changed{', among those above' * are_shown}"
        if blame.more_pages and not self._are_pages_anonymous:
            among = f", among the {len(blame.pages):,} above" * (
                len(blame.pages) > blame.more_pages
            )
            yield _more_pages(blame.more_pages) + among

    def known_lines(self) -> list[str]:
        """Count the writes that are not new and, without a cap, describe them."""
        blame = self.blame
        if not (blame.is_new and len(blame.known)):
            return []
        count = counted(self._known_count(blame), "other write is", "other writes are")
        if self._cap is not None:
            return [f"{count} {blame.known_as}"]
        known = (
            self._completed(culprit_of(self.process, group, whole=True, with_candidates=False))
            for group in self._groups(blame.known)
        )
        return [f"{count} {blame.known_as}:", *(f"  {x}" for x in culprit_lines([list(known)]))]

    def _groups(self, rows: Ints) -> list[WriteGroup]:
        rows = rows[self._own.table.sites.codes[rows] >= 0]
        if not len(rows):
            return []
        relevances = self._blamer.relevances(self.process)
        return by_cause(self._own, rows, relevances, whole=self._cap is None)

    def _of_group(self, group: WriteGroup) -> Culprit:
        culprit = culprit_of(
            self.process, group, whole=self._cap is None, with_candidates=self._with_candidates
        )
        return culprit._replace(owner=self._owner(holder_of(*write) for write in group.writes))

    def _located(self, group: WriteGroup) -> Culprit:
        return culprit_of(self.process, group, whole=False, with_candidates=False)

    def _of_tables(self) -> Iterator[Culprit]:
        """Describe the blamed changes that lie in no object or method."""
        table, rows = self._own.table, self.blame.rows
        rows = rows[(table.kinds[rows] == IN_TABLE) & ~table.is_page[rows]]
        causes = map(table.causes.values.__getitem__, table.causes.codes[rows])
        blamed = set(zip(causes, table.pages[rows].tolist(), strict=True))
        changes = [each for each in self.process.tables if (each.cause, each.page) in blamed]
        for name, pages in grouped((f"{c.cause} in {c.section}", c.page) for c in changes).items():
            yield self._on_pages(name, list(dict.fromkeys(pages)), name)

    @property
    def _are_pages_anonymous(self) -> bool:
        """Whether some of the pages are new, and nothing tells which."""
        is_traced = any(page.writer for page in self.blame.pages)
        return bool(self.blame.more_pages) and self._cap is not None and not is_traced

    def _of_pages(self) -> Iterator[Culprit]:
        """Describe the pages that were copied although no byte differs."""
        blame = self.blame
        if self._are_pages_anonymous:
            sentence = f"{_more_pages(blame.more_pages)}; `imgdiag trace` tells by what"
            pages = [page.page for page in blame.pages]
            yield self._on_pages("locked or rewritten pages", pages, sentence)._replace(
                page_count=blame.more_pages
            )
            return
        if self._judgement.rule.subject.section == ALL_PROCESSES and not blame.more_pages:
            return
        for page in nearest_to_app_first(blame.pages):
            sentence, *stack = _describe_false_dirty(page, whole=self._cap is None)
            culprit = self._on_pages(f"page {page.page}", [page.page], sentence)._replace(
                code="\n".join(printable(line.strip()) for line in stack),
                owner=self._owner([page.writer.holder] if page.writer else []),
            )
            yield _doubted(culprit) if 0 < blame.more_pages < len(blame.pages) else culprit

    def _on_pages(self, name: str, pages: list[int], sentence: str) -> Culprit:
        is_likely = self.blame.is_new or bool(self.blame.more_pages)
        return Culprit(
            self.process.pid, name, pages, [], [], sentence=sentence, is_likely=is_likely
        )

    def _owner(self, holders: Iterable[Holder]) -> str:
        if (owners := self._judgement.rule.owners) is None:
            return ""
        teams = (team for holder in dict.fromkeys(holders) for team in owners.of_holder(holder))
        return printable(", ".join(dict.fromkeys(teams)))

    def _completed(self, culprit: Culprit) -> Culprit:
        return culprit._replace(
            name=printable(culprit.name),
            process=printable(self.process.name),
            sentence=printable(culprit.sentence),
            page_count=culprit.page_count or len(culprit.pages),
        )

    def _known_count(self, blame: Blame) -> int:
        """Count the known writes as a list names them, so that a collection counts once."""
        names = self._blamer.judge.values[self.process.image].entry_names(self._own.table)
        return len(names.drafted_for(blame.known))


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


def _doubted(culprit: Culprit) -> Culprit:
    """Mark one of a kind of which only the number is known to have risen."""
    return culprit._replace(remarks=", ".join(filter(None, [culprit.remarks, "perhaps not new"])))


def _more_pages(count: int) -> str:
    return f"{counted(count, 'more page was', 'more pages were')} locked or rewritten"


def _describe_false_dirty(page: DirtyPage, *, whole: bool) -> list[str]:
    lines = describe_writer(page, whole=whole) or [f"page {page.page} ({page.section})"]
    names = [suspect.path or suspect.class_name for suspect in page.suspects[:3]]
    suspects = f": suspects {', '.join(names)}" if names else ""
    return [f"false-dirty {lines[0]}{suspects}", *lines[1:]]
