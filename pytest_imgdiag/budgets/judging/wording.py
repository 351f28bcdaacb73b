"""Puts a judgement into words."""

from pytest_imgdiag.budgets.judging.culprits import Explainer, describe_callers
from pytest_imgdiag.budgets.judging.judge import Judgement
from pytest_imgdiag.budgets.limits import ceiling, show
from pytest_imgdiag.budgets.rules import ALL_PROCESSES, UNLISTED, Rule
from pytest_imgdiag.budgets.verdict import Outcome, Reading, Verdict
from pytest_imgdiag.metrics.names import Number
from pytest_imgdiag.metrics.process_report import ProcessReport
from pytest_imgdiag.text import and_more, capped, counted, printable

# With a cap, culprits are given for this many processes, and this many more are named.
_PROCESSES_EXPLAINED, _PROCESSES_NAMED = 3, 20
_PROCESSES_LOCATED = 8
_GRAVITY = {outcome: gravity for gravity, outcome in enumerate(Outcome)}


class Wording:
    def __init__(self, target: str, release: str, cap: int | None) -> None:
        self._target = target
        self._release = release
        self._cap = cap

    def verdict(self, judgement: Judgement, explainer: Explainer | None = None) -> Verdict:
        rule, readings = judgement.rule, judgement.readings
        readings.sort(key=lambda pair: (_GRAVITY[pair[0].outcome], pair[0].value), reverse=True)
        errors = list(dict.fromkeys(judgement.errors))
        outcome = Outcome.ERROR if errors else _outcome(judgement)
        lines = capped(errors, self._cap and self._cap + 1)
        if readings and readings[0][0].outcome is not Outcome.PASSED:
            lines += self._excesses(judgement, explainer)
            # Callers are of all pages, the accepted ones too.
            if self._cap is None or not (explainer and explainer.tells_new_from_old(judgement)):
                lines += describe_callers(judgement, self._cap)
        if not lines:
            lines = [judgement.skipped if outcome is Outcome.SKIPPED else _within(judgement)]
        if _GRAVITY[outcome] > _GRAVITY[Outcome.PASSED]:
            lines[1:1] = [f"reason: {rule.reason}"] if rule.reason else []
            lines.append(f"set at {rule.location}")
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
            readings=[reading for reading, _ in readings],
            process_count=judgement.process_count,
            warnings=[printable(warning) for warning in dict.fromkeys(judgement.warnings)],
            culprits=[
                culprit
                for reading, process in readings[:_PROCESSES_LOCATED]
                if explainer and process and reading.outcome is not Outcome.PASSED
                for culprit in explainer.culprits(rule, reading, process)
            ],
            process_key=rule.process,
        )

    def _excesses(self, judgement: Judgement, explainer: Explainer | None) -> list[str]:
        """A line for each process that is over a limit, and under the worst ones their culprits."""
        rule = judgement.rule
        over = [pair for pair in judgement.readings if pair[0].outcome is not Outcome.PASSED]
        lines: list[str] = []
        for rank, (reading, process) in enumerate(over):
            if self._cap is not None and rank == _PROCESSES_NAMED:
                lines.append(f"and {counted(len(over) - rank, 'more process', 'more processes')}")
                break
            lines.append(self._excess(rule, reading))
            if self._cap is None or rank < _PROCESSES_EXPLAINED:
                if explainer and process and rule.subject.section == UNLISTED:
                    offenders = list(explainer.offenders(rule, reading, process))
                    lines[-1] += f", for {' '.join(capped(offenders, 1))}"
                lines += [
                    f"  {line}" for line in self._culprits(judgement, explainer, reading, process)
                ]
        if len(over) > 1:
            lines[0] += f"; {len(over):,} of {judgement.process_count:,} processes are over"
        return lines

    def _excess(self, rule: Rule, reading: Reading) -> str:
        limit, metric = rule.limit, rule.subject.metric
        highest = ceiling(limit, reading.baseline)
        failed = highest is not None and reading.value > highest
        allowed: Number = (highest if failed else limit.warn) or 0
        bound = f"the {'limit' if failed else 'warning level'} of {show(metric, allowed)}"
        if failed and reading.baseline is not None and allowed != limit.max:
            then = show(metric, reading.baseline)
            bound += f" ({then} in {self._release}, {limit.describe(metric)})"
        value, excess = show(metric, reading.value), show(metric, reading.value - allowed)
        is_excused = failed and reading.outcome is not Outcome.FAILED
        excuse = ", which is not in known_processes" if is_excused else ""
        return f"{value} is over {bound} by {excess} in {reading.label}{excuse}"

    def _culprits(
        self,
        judgement: Judgement,
        explainer: Explainer | None,
        reading: Reading,
        process: ProcessReport | None,
    ) -> list[str]:
        rule = judgement.rule
        if rule.figure_reader is not None:
            return capped(rule.figure_reader.culprits(), self._cap)
        if rule.subject.section == ALL_PROCESSES:
            return self._shares(judgement, explainer)
        return explainer.lines(rule, reading, process) if explainer and process else []

    def _shares(self, judgement: Judgement, explainer: Explainer | None) -> list[str]:
        """What each process adds to a sum. Those in which something is new come first."""
        rule, cap = judgement.rule, self._cap
        shares = [
            (share, explainer.new_lines(rule, process) if explainer else [])
            for share, process in zip(judgement.shares, judgement.summed, strict=True)
        ]
        shares.sort(key=lambda pair: (not pair[1], -pair[0].value))
        lines = []
        for rank, (share, new) in enumerate(shares[:cap]):
            lines.append(f"{share.label}: {show(rule.subject.metric, share.value)}")
            lines += [f"  {line}" for line in new if cap is None or rank < _PROCESSES_EXPLAINED]
        return lines + and_more(len(shares) - len(shares[:cap]))


def _outcome(judgement: Judgement) -> Outcome:
    if judgement.readings:
        return judgement.readings[0][0].outcome
    return Outcome.PASSED if judgement.process_count else Outcome.SKIPPED


def _within(judgement: Judgement) -> str:
    rule, metric = judgement.rule, judgement.rule.subject.metric
    value = judgement.readings[0][0].value if judgement.readings else 0
    return f"{show(metric, value)} is within {rule.limit.describe(metric)}"
