"""How near each rule that passed came to its limit."""

from collections.abc import Iterable
from typing import NamedTuple

from pytest_imgdiag.budgets.limits import ceiling, show
from pytest_imgdiag.budgets.verdict import Outcome, Reading, Verdict
from pytest_imgdiag.metrics.names import Number


class Usage(NamedTuple):
    """Of the process that came nearest."""

    verdict: Verdict
    process: str
    value: str
    limit: str
    room: str
    # Of the limit, from 0 to 1.
    share: float


def usages(verdicts: Iterable[Verdict]) -> dict[str, list[Usage]]:
    """The fullest first. Limits on names are often exact, and would bury those on totals."""
    passed = [_usage(verdict) for verdict in verdicts if verdict.outcome is Outcome.PASSED]
    passed.sort(key=lambda usage: -usage.share)
    groups = {
        "Budget on a total": [usage for usage in passed if not usage.verdict.subject.name],
        "Budget on a name": [usage for usage in passed if usage.verdict.subject.name],
    }
    return {title: group for title, group in groups.items() if group}


def _usage(verdict: Verdict) -> Usage:
    limit, metric = verdict.limit, verdict.subject.metric

    def highest(reading: Reading) -> Number | None:
        failing = ceiling(limit, reading.baseline)
        return limit.warn if failing is None else failing

    def share(reading: Reading) -> float:
        allowed = highest(reading)
        return reading.value / allowed if allowed else 0

    # A process in which nothing that the rule names is dirty has no reading.
    nearest = max(verdict.readings, key=share, default=Reading(None, "", 0, Outcome.PASSED))
    allowed, value = highest(nearest), show(metric, nearest.value)
    if allowed is None:
        return Usage(verdict, nearest.label, value, limit.describe(metric), "n/a", 0)
    room = show(metric, allowed - nearest.value)
    return Usage(verdict, nearest.label, value, show(metric, allowed), room, share(nearest))
