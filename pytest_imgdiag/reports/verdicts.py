"""How the formats order, count and name verdicts."""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from pytest_imgdiag.budgets.verdict import Outcome, Verdict
from pytest_imgdiag.grouping import grouped
from pytest_imgdiag.metrics.report import Report
from pytest_imgdiag.reports.failures.merging import culprit_lines, lists_of, only_process
from pytest_imgdiag.text import counted, printable

# Starts the last line of a failure that `budgets accept` can mend.
TO_ACCEPT = "to accept: "
_CULPRITS_SHOWN = 13
_GRAVEST_FIRST = list(reversed(Outcome))
_OVERALL = {
    Outcome.ERROR: "Could not measure",
    Outcome.FAILED: "Over budget",
    Outcome.WARNED: "Within budget, with warnings",
    Outcome.PASSED: "Within budget",
    Outcome.SKIPPED: "No rule applied",
}
_COUNTED_AS = {Outcome.ERROR: "in error"}


def gravest_first(verdicts: Sequence[Verdict]) -> list[Verdict]:
    return sorted(verdicts, key=lambda verdict: _GRAVEST_FIRST.index(verdict.outcome))


def needs_attention(verdict: Verdict) -> bool:
    return verdict.outcome not in (Outcome.PASSED, Outcome.SKIPPED)


class Alert(NamedTuple):
    """A verdict that needs attention, with the others that only repeat its error."""

    verdict: Verdict
    alike: list[Verdict]

    @property
    def headline(self) -> str:
        if not self.alike:
            return self.verdict.headline
        return f"{counted(len(self.alike) + 1, 'rule')}: {self.verdict.finding}"

    @property
    def location(self) -> str:
        """Return where the rule is set, unless its lines say so or it stands for several rules."""
        return "" if self.alike or self.verdict.brief is None else printable(self.verdict.location)

    @property
    def lines(self) -> list[str]:
        """What is left to say once the culprits and the remedy have been said."""
        has_reason = self.location and self.verdict.reason
        reason = [printable(f"reason: {self.verdict.reason}")] if has_reason else []
        return reason + _own_lines(self.verdict)

    @property
    def is_also_over(self) -> bool:
        """Whether an error's rule failed in the processes that could be measured."""
        return self.verdict.outcome is Outcome.ERROR and _has_failed(self.verdict)


def alerts(verdicts: Sequence[Verdict]) -> list[Alert]:
    """What is over budget comes first, so that a target that cannot be read buries nothing."""

    def group_key(verdict: Verdict) -> object:
        """Rules with the same error share one. Every other verdict has its own."""
        is_over = any(reading.outcome is not Outcome.PASSED for reading in verdict.readings)
        if verdict.outcome is not Outcome.ERROR or is_over:
            return id(verdict)
        return (verdict.target, verdict.finding, *_own_lines(verdict))

    ordered = sorted(gravest_first(verdicts), key=lambda verdict: not _has_failed(verdict))
    groups = grouped((group_key(each), each) for each in ordered if needs_attention(each))
    return [Alert(first, others) for first, *others in groups.values()]


class Blamed(NamedTuple):
    """The culprits of all of one target's verdicts."""

    # The target where there are several, and the process if all the culprits are in one.
    where: str
    lines: list[str]


def blamed(verdicts: Sequence[Verdict], cap: int = _CULPRITS_SHOWN) -> list[Blamed]:
    """Say each culprit once, as one write often breaks many rules in many processes."""
    with_target, found = spans_targets(verdicts), []
    briefed = grouped((each.target, each) for each in verdicts if each.brief is not None)
    for target, own in briefed.items():
        if lists := lists_of(own):
            process = only_process(lists)
            where = [process and f" in {process}", with_target and f" on {target}"]
            found.append(Blamed("".join(str(w) for w in where if w), culprit_lines(lists, cap)))
    return found


def remedies(verdicts: Sequence[Verdict]) -> list[str]:
    """Return each command that would accept failures, once."""
    return list(dict.fromkeys(verdict.remedy for verdict in verdicts if verdict.remedy))


def _has_failed(verdict: Verdict) -> bool:
    outcomes = {verdict.outcome, *(reading.outcome for reading in verdict.readings[:1])}
    return Outcome.FAILED in outcomes


def _own_lines(verdict: Verdict) -> list[str]:
    if verdict.brief is not None:
        return verdict.brief.splitlines()
    return verdict.details.removesuffix(f"\n{TO_ACCEPT}{verdict.remedy}").splitlines()


def overall(verdicts: Sequence[Verdict]) -> str:
    """``Over budget``. What could not be measured hides no failure of what could."""
    gravest = gravest_first(verdicts)[0].outcome
    if gravest is Outcome.ERROR and any(map(_has_failed, verdicts)):
        return "Over budget, and could not measure everything"
    return _OVERALL[gravest]


def tally(verdicts: Sequence[Verdict]) -> str:
    """``12 rules: 2 failed, 10 passed``"""
    counts = Counter(verdict.outcome for verdict in gravest_first(verdicts))
    parts = [f"{count:,} {_COUNTED_AS.get(outcome, outcome)}" for outcome, count in counts.items()]
    return f"{counted(len(verdicts), 'rule')}: {', '.join(parts)}"


def spans_targets(verdicts: Sequence[Verdict]) -> bool:
    """Whether a verdict has to say which target it is about."""
    return len({verdict.target for verdict in verdicts} - {""}) > 1


def report_of(verdict: Verdict, reports: Sequence[Report]) -> Report | None:
    """The report that a verdict is about, if one was measured."""
    if len(reports) == 1:
        return reports[0]
    return next((r for r in reports if verdict.target == (r.source or r.target.name)), None)


def notes(verdicts: Sequence[Verdict]) -> list[str]:
    """What was absent or skipped, with its target if there are several."""
    with_target = spans_targets(verdicts)
    return [
        f"{verdict.target}: {note}" if with_target else note
        for verdict in verdicts
        for note in verdict.notes
    ]


def warnings(verdicts: Sequence[Verdict]) -> list[str]:
    """The verdicts' warnings, each once."""
    return list(dict.fromkeys(warning for verdict in verdicts for warning in verdict.warnings))
