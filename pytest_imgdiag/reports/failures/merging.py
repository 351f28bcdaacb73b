"""Says each culprit once, however many processes and rules blame it."""

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from pytest_imgdiag.budgets.verdict import Culprit, Outcome, Verdict
from pytest_imgdiag.grouping import grouped
from pytest_imgdiag.text import and_more, capped, counted, with_pid

_PROCESSES_NAMED = 5


class MergedCulprit(NamedTuple):
    """One culprit, with an entry for each process that has it. The most pages come first."""

    by_process: list[Culprit]

    @property
    def worst(self) -> Culprit:
        return self.by_process[0]

    @property
    def page_count(self) -> int:
        return sum(each.page_count for each in self.by_process)

    @property
    def owner(self) -> str:
        return next((each.owner for each in self.by_process if each.owner), "")

    @property
    def code(self) -> list[str]:
        return next((each.code.splitlines() for each in self.by_process if each.code), [])

    def lines(self, *, with_processes: bool) -> Iterator[str]:
        has_pages = self.page_count > 1 and not with_processes
        facts = [
            has_pages and counted(self.page_count, "page"),
            self.worst.remarks,
            self.owner and f"owner: {self.owner}",
        ]
        remarks = ", ".join(str(fact) for fact in facts if fact)
        yield self.worst.sentence + (f" ({remarks})" if remarks else "")
        if with_processes:
            yield f"  {self._spread()}"
        yield from (f"  {line}" for line in self.code)

    def _spread(self) -> str:
        pages, own = counted(self.page_count, "page"), self.by_process
        if len(own) == 1:
            return f"{pages} in {self.worst.process}"
        shares = capped([f"{each.process} {each.page_count:,}" for each in own], _PROCESSES_NAMED)
        return f"{pages} in {len(own):,} processes: {', '.join(shares)}"


def merged(lists: Iterable[Sequence[Culprit]]) -> list[MergedCulprit]:
    """Merge the lists of one target's rules and processes, each of which has its worst first."""
    ranked = sorted(
        (pair for each in lists for pair in enumerate(each) if pair[1].sentence),
        key=lambda pair: (not pair[1].is_likely, pair[0], -pair[1].page_count),
    )
    found = []
    for same in grouped(((each.name, each.cause), each) for _, each in ranked).values():
        # Of the rules that blame it in one process, some count only a part of it.
        by_pid = grouped((each.pid, each) for each in same).values()
        widest = [max(own, key=lambda each: (each.page_count, bool(each.code))) for own in by_pid]
        found.append(MergedCulprit(sorted(widest, key=lambda each: -each.page_count)))
    return found


def lists_of(verdicts: Sequence[Verdict]) -> list[list[Culprit]]:
    """Return the culprits of each rule and process. A warning's give way to any failure's."""
    blaming = [verdict for verdict in verdicts if verdict.culprits]
    failing = [verdict for verdict in blaming if verdict.outcome is not Outcome.WARNED]
    by_pid = (grouped((c.pid, c) for c in verdict.culprits) for verdict in failing or blaming)
    return [own for each in by_pid for own in each.values()]


def only_process(lists: Sequence[Sequence[Culprit]]) -> str | None:
    """Return the process that has all these culprits, if there is one."""
    labels = {with_pid(each.process, each.pid) for own in lists for each in own}
    return labels.pop() if len(labels) == 1 else None


def culprit_lines(lists: Sequence[Sequence[Culprit]], cap: int | None = None) -> list[str]:
    """Describe each culprit once. Its processes are named unless all culprits have the same."""
    found, with_processes = merged(lists), only_process(lists) is None
    lines = [line for each in found[:cap] for line in each.lines(with_processes=with_processes)]
    return lines + and_more(len(found) - len(found[:cap]) + left_out(lists))


def left_out(lists: Iterable[Sequence[Culprit]]) -> int:
    """Return how many culprits there are at least, beyond those that the lists name."""
    return max((each.left_out for own in lists for each in own), default=0)


def together(name: str, culprits: Sequence[Culprit]) -> Culprit:
    """Return several culprits of one process as one, which has their places and no words."""
    return Culprit(
        culprits[0].pid,
        name,
        list(dict.fromkeys(page for each in culprits for page in each.pages)),
        list(dict.fromkeys(address for each in culprits for address in each.addresses)),
        list(dict.fromkeys(field for each in culprits for field in each.fields)),
    )
