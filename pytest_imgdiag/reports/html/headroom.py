"""How near each rule that passed came to its limit."""

from collections.abc import Iterable
from typing import NamedTuple

from pytest_imgdiag.budgets.limits import show
from pytest_imgdiag.budgets.verdict import Reading, Verdict

_ROWS_SHOWN = 6


class Usage(NamedTuple):
    """How much of a rule's limit is used, in the process that came nearest to it."""

    verdict: Verdict
    process: str
    value: str
    limit: str
    room: str
    # Of the limit, from 0 to 1.
    share: float


class UsageTable(NamedTuple):
    title: str
    # Every rule that has no room is among these.
    shown: list[Usage]
    folded: list[Usage]


def usage_tables(verdicts: Iterable[Verdict]) -> list[UsageTable]:
    """The fullest first. Limits on names are often exact, and would bury those on totals."""
    passed = [_usage(verdict, verdict.nearest) for verdict in verdicts if verdict.nearest]
    passed.sort(key=lambda usage: -usage.share)
    tables = []
    for title, has_name in (("Budget on a total", False), ("Budget on a name", True)):
        if rows := [usage for usage in passed if bool(usage.verdict.subject.name) == has_name]:
            shown = max(_ROWS_SHOWN, sum(usage.share == 1 for usage in rows))
            tables.append(UsageTable(title, rows[:shown], rows[shown:]))
    return tables


def _usage(verdict: Verdict, nearest: Reading) -> Usage:
    metric = verdict.subject.metric
    allowed = verdict.limit.warn if nearest.limit is None else nearest.limit
    where = ", ".join(filter(None, [nearest.of, nearest.label]))
    value = show(metric, nearest.value)
    if allowed is None:
        return Usage(verdict, where, value, verdict.limit.describe(metric), "n/a", 0)
    share = nearest.value / allowed if allowed else 1
    return Usage(
        verdict, where, value, show(metric, allowed), show(metric, allowed - nearest.value), share
    )
