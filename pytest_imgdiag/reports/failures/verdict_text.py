"""Puts a judgement into words."""

from collections.abc import Mapping

from pytest_imgdiag.budgets.judging.blame import Blamer, teams_behind
from pytest_imgdiag.budgets.judging.evaluate import Judgement
from pytest_imgdiag.budgets.limits import show
from pytest_imgdiag.budgets.rules import ALL_PROCESSES, PROCESSES, Rule
from pytest_imgdiag.budgets.verdict import Outcome, Reading, Verdict, gravity
from pytest_imgdiag.metrics.process_report import ProcessReport
from pytest_imgdiag.reports.failures.culprit_text import Explanation, describe_callers
from pytest_imgdiag.text import and_more, capped, counted, printable, with_pid

# With a cap, culprits are given for this many processes, and this many more are named.
_PROCESSES_EXPLAINED, _PROCESSES_NAMED = 3, 20
_PROCESSES_LOCATED = 8
_OWNERS_IN_HEADLINE = 3


class Wording:
    """Makes verdicts of the judgements of one target."""

    def __init__(self, target: str, release: str, cap: int | None) -> None:
        self._target = target
        self._release = release
        self._cap = cap

    def verdict(self, judgement: Judgement, blamer: Blamer | None = None) -> Verdict:
        rule, outcome = judgement.rule, judgement.outcome
        over = judgement.excesses[: None if self._cap is None else _PROCESSES_LOCATED]
        explanations = {
            process: Explanation(blamer, judgement, process, self._cap)
            for _, process in over
            if blamer and process
        }
        lines = capped(judgement.problems, self._cap and self._cap + 1)
        if over:
            lines += self._excesses(judgement, blamer, explanations)
            # Callers are of all pages, the accepted ones too.
            knows_old = blamer and any(blamer.what_is_new(rule, p) for p in judgement.judged[:1])
            if self._cap is None or not knows_old:
                lines += describe_callers(judgement, self._cap)
        if not lines:
            lines = [judgement.skipped if outcome is Outcome.SKIPPED else _within(judgement)]
        teams: list[str] = []
        if gravity(outcome) > gravity(Outcome.PASSED):
            lines[1:1] = [f"reason: {rule.reason}"] if rule.reason else []
            lines.append(f"set at {rule.location}")
            teams, pages = teams_behind(judgement, blamer)
            if len(pages) > 1 and any(pages):
                shares = (f"{team or 'no owner'} {counted(n, 'page')}" for team, n in pages.items())
                lines.insert(1, f"  by owner: {', '.join(shares)}")
        if teams:
            named = ", ".join(capped(teams, _OWNERS_IN_HEADLINE))
            lines[0] += f"; owner{'s' * (len(teams) > 1)}: {named}"
        return Verdict(
            rule_id=rule.id,
            file=str(rule.file),
            location=rule.location,
            target=self._target,
            subject=rule.subject,
            limit=rule.limit,
            outcome=outcome,
            headline=printable(f"{rule.id}: {lines[0]}"),
            details="\n".join(map(printable, lines[1:])),
            reason=rule.reason,
            readings=[reading for reading, _ in judgement.readings],
            process_count=len(judgement.judged) if rule.needs_process else 0,
            warnings=[printable(warning) for warning in dict.fromkeys(judgement.warnings)],
            culprits=[
                culprit
                for explanation in list(explanations.values())[:_PROCESSES_LOCATED]
                for culprit in explanation.culprits()
            ],
            process_key=rule.process,
            owners=list(map(printable, teams)),
        )

    def _excesses(
        self,
        judgement: Judgement,
        blamer: Blamer | None,
        explanations: Mapping[ProcessReport, Explanation],
    ) -> list[str]:
        """Return a line for each process that is over a limit, and the worst ones' culprits."""
        rule, over = judgement.rule, judgement.excesses
        lines: list[str] = []
        for rank, (reading, process) in enumerate(over):
            if self._cap is not None and rank == _PROCESSES_NAMED:
                lines.append(f"and {counted(len(over) - rank, 'more process', 'more processes')}")
                break
            lines.append(self._excess(rule, reading))
            if self._cap is not None and rank >= _PROCESSES_EXPLAINED:
                continue
            if process in judgement.offenders:
                lines[-1] += f", for {' '.join(capped(list(judgement.offenders[process]), 1))}"
            if rule.figure_reader is not None:
                below = capped(rule.figure_reader.culprits(), self._cap)
            elif rule.subject.section == ALL_PROCESSES and blamer:
                below = self._shares(judgement, blamer)
            else:
                below = explanations[process].lines(reading.outcome) if process else []
            lines += [f"  {line}" for line in below]
        if len(over) > 1:
            lines[0] += f"; {len(over):,} of {len(judgement.judged):,} processes are over"
        return lines

    def _excess(self, rule: Rule, reading: Reading) -> str:
        limit, metric = rule.limit, rule.subject.metric
        failed = reading.outcome is Outcome.FAILED
        allowed = (reading.limit if failed else limit.warn) or 0
        bound = f"the {'limit' if failed else 'warning level'} of {show(metric, allowed)}"
        if failed and reading.baseline is not None and allowed != limit.max:
            then = show(metric, reading.baseline)
            bound += f" ({then} in {self._release}, {limit.describe(metric)})"
        value, excess = show(metric, reading.value), show(metric, reading.value - allowed)
        return f"{value} is over {bound} by {excess} in {reading.label}"

    def _shares(self, judgement: Judgement, blamer: Blamer) -> list[str]:
        """List what each process adds to a sum. Those in which something is new come first."""
        metric, cap = judgement.rule.subject.metric, self._cap
        shares = [
            (process, share, Explanation(blamer, judgement, process, cap).new_lines())
            for process, share in zip(judgement.judged, judgement.shares, strict=True)
        ]
        shares.sort(key=lambda each: (not each[2], -each[1]))
        lines = []
        for rank, (process, share, new) in enumerate(shares[:cap]):
            lines.append(f"{with_pid(process.name, process.pid)}: {show(metric, share)}")
            lines += [f"  {line}" for line in new if cap is None or rank < _PROCESSES_EXPLAINED]
        return lines + and_more(len(shares) - len(shares[:cap]))


def _within(judgement: Judgement) -> str:
    rule, metric = judgement.rule, judgement.rule.subject.metric
    if rule.subject.section == PROCESSES:
        return f"{rule.process} is running"
    value = judgement.readings[0][0].value if judgement.readings else 0
    return f"{show(metric, value)} is within {rule.limit.describe(metric)}"
