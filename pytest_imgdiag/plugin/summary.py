"""What pytest's summary says of the rules: the ``imgdiag`` section, and a line for each failure."""

from collections import Counter
from collections.abc import Iterable, Iterator
from copy import copy

import pytest

from pytest_imgdiag.budgets.verdict import Outcome, Verdict
from pytest_imgdiag.plugin.worker_results import TargetOutcome
from pytest_imgdiag.reports.verdicts import blamed
from pytest_imgdiag.text import and_more, counted, printable

_MOST_LINES, _CULPRITS_SHOWN = 10, 3


def target_lines(
    label: str, target: TargetOutcome, rule_count: int, verbose: bool
) -> Iterator[str]:
    """A target's counts, then its culprits and its rules from the gravest, then its warnings."""
    verdicts = list(target.verdicts.values())
    counts = Counter(verdict.outcome for verdict in verdicts)
    parts = [f"{counts[outcome]} {outcome}" for outcome in reversed(Outcome) if counts[outcome]]
    if len(verdicts) < rule_count:
        parts.append(f"{rule_count - len(verdicts)} not run")
    rules = f"{counted(rule_count, 'rule')}: {', '.join(parts)}"
    overview = f"{target.overview}; {rules}" if target.overview else rules
    yield f"{printable(label)}: {overview}" if label else overview

    # pytest has shown each error in full, and they are usually all the same.
    shown = [Outcome.FAILED, Outcome.WARNED, *([Outcome.PASSED] if verbose else [])]
    headlines = [f"{o.upper()} {v.headline}" for o in shown for v in verdicts if v.outcome is o]
    headlines += [f"{v.outcome.upper()} {v.headline}" for v in target.further if not v.ok]
    # One failure has just been shown with its culprits. Those of several are often the same.
    if counts[Outcome.FAILED] > 1:
        for where, lines in blamed(verdicts, _CULPRITS_SHOWN):
            yield from (f"  culprits{where}:", *(f"    {line}" for line in lines))
    yield from listed(headlines, verbose)
    warnings = [*target.warnings, *(warning for v in verdicts for warning in v.warnings)]
    yield from listed([f"warning: {printable(w)}" for w in dict.fromkeys(warnings)], verbose)
    yield from (f"  note: {printable(note)}" for note in target.notes)


def shorten_failures(reports: list[pytest.TestReport], verdicts: Iterable[Verdict]) -> None:
    """Replace the report of each broken rule with a copy that holds only its headline."""
    headlines = {verdict.message: verdict.headline for verdict in verdicts if not verdict.ok}
    for position, report in enumerate(reports):
        if isinstance(report.longrepr, str) and report.longrepr in headlines:
            reports[position] = copy(report)
            reports[position].longrepr = headlines[report.longrepr]


def listed(lines: list[str], verbose: bool) -> Iterator[str]:
    """Indented, and without -v only the first few."""
    shown = lines if verbose else lines[:_MOST_LINES]
    yield from (f"  {line}" for line in shown)
    yield from (f"{more}; -v lists all" for more in and_more(len(lines) - len(shown), "  ... "))
