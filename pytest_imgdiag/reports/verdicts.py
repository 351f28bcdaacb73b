"""How the formats order, count and name verdicts."""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from pytest_imgdiag.budgets.verdict import Outcome, Verdict
from pytest_imgdiag.grouping import grouped
from pytest_imgdiag.metrics.report import Report
from pytest_imgdiag.text import counted, printable

# Starts the last line of a failure that `budgets accept` can mend.
TO_ACCEPT = "to accept: "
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
    def lines(self) -> list[str]:
        return _error_lines(self.verdict) if self.alike else self.verdict.details.splitlines()

    @property
    def culprit_lines(self) -> list[str]:
        """They are the indented ones."""
        return [line for line in self.lines if line.startswith(" ")]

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
        return (verdict.target, verdict.finding, *_error_lines(verdict))

    ordered = sorted(gravest_first(verdicts), key=lambda verdict: not _has_failed(verdict))
    groups = grouped((group_key(each), each) for each in ordered if needs_attention(each))
    return [Alert(first, others) for first, *others in groups.values()]


def repeated_verdicts(shown: Sequence[Alert]) -> Iterator[Verdict | None]:
    """For each alert, an earlier failure with its culprits. One write often breaks many rules."""
    first_blaming: dict[tuple[str, ...], Verdict] = {}
    for alert in shown:
        verdict, culprits = alert.verdict, alert.culprit_lines
        if verdict.outcome is not Outcome.FAILED:
            yield None
            continue
        processes_over = sum(reading.outcome is not Outcome.PASSED for reading in verdict.readings)
        first = first_blaming.setdefault((verdict.target, *culprits), verdict)
        yield first if first is not verdict and len(culprits) > 1 and processes_over == 1 else None


def without_repeats(shown: Sequence[Alert]) -> Iterator[list[str]]:
    """The lines of each alert. Culprits stand once, and so does a shared remedy."""
    each = [alert.lines for alert in shown]
    last_row_ending_in = {lines[-1]: row for row, lines in enumerate(each) if lines}
    for row, (lines, first) in enumerate(zip(each, repeated_verdicts(shown), strict=True)):
        has_remedy = bool(lines) and lines[-1].startswith(TO_ACCEPT)
        remedy_comes_again = has_remedy and last_row_ending_in[lines[-1]] != row
        own = lines[:-1] if remedy_comes_again else lines
        if first:
            culprits = set(shown[row].culprit_lines)
            own = [f"  as under {first.rule_id}", *(line for line in own if line not in culprits)]
        yield own


def _has_failed(verdict: Verdict) -> bool:
    outcomes = {verdict.outcome, *(reading.outcome for reading in verdict.readings[:1])}
    return Outcome.FAILED in outcomes


def _error_lines(verdict: Verdict) -> list[str]:
    """The details, less those about the rule itself."""
    own = tuple(f" {printable(text)}" for text in (verdict.location, verdict.reason) if text)
    return [line for line in verdict.details.splitlines() if not line.endswith(own)]


def overall(verdicts: Sequence[Verdict]) -> str:
    """``Over budget``"""
    return _OVERALL[gravest_first(verdicts)[0].outcome]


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
