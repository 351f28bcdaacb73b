"""Puts a judgement into words."""

from collections.abc import Iterable, Iterator, Mapping

from pytest_imgdiag.budgets.judging.blame import Blamer, teams_behind
from pytest_imgdiag.budgets.judging.evaluate import Judgement
from pytest_imgdiag.budgets.judging.headroom import nearest_reading
from pytest_imgdiag.budgets.limits import show
from pytest_imgdiag.budgets.rules import ALL_PROCESSES, PROCESSES, Rule
from pytest_imgdiag.budgets.verdict import Outcome, Reading, Verdict, gravity
from pytest_imgdiag.metrics.names import Number
from pytest_imgdiag.metrics.process_report import ProcessReport
from pytest_imgdiag.reports.failures.culprit_text import Explanation, describe_callers
from pytest_imgdiag.reports.failures.merging import culprit_lines
from pytest_imgdiag.text import and_more, capped, counted, printable, with_pid

# With a cap, this many processes are named, and candidates are sought in the jars of so many.
_PROCESSES_NAMED, _PROCESSES_SEARCHED = 20, 3
# Each rule explains this many processes. It explains more while the target's allowance of rows
# lasts, from which each process takes its blamed rows and a fixed amount.
_PROCESSES_EXPLAINED, _ROW_ALLOWANCE, _ROWS_OF_A_PROCESS = 3, 12_000, 20
_OWNERS_IN_HEADLINE = 3

Explanations = Mapping[ProcessReport, Explanation]


class Wording:
    """Makes verdicts of the judgements of one target."""

    def __init__(self, target: str, release: str, cap: int | None) -> None:
        self._target = target
        self._release = release
        self._cap = cap
        self._rows_left = _ROW_ALLOWANCE

    def verdict(self, judgement: Judgement, blamer: Blamer | None = None) -> Verdict:
        rule, outcome = judgement.rule, judgement.outcome
        explanations = dict(self._explanations(judgement, blamer)) if blamer else {}
        has_culprits = any(each.culprits for each in explanations.values())
        findings = [
            *capped(judgement.problems, self._cap and self._cap + 1),
            *self._worst(judgement),
        ]
        finding, *further = findings or [
            judgement.skipped if outcome is Outcome.SKIPPED else _within(judgement)
        ]
        remarks = list(self._remarks(judgement, blamer, explanations))
        others = self._other_excesses(judgement)
        brief = [*further, *remarks, *([] if has_culprits else others)]
        if self._cap is None:
            details = [*further, *self._by_process(judgement, explanations), *remarks]
        else:
            lists = [each.culprits for each in explanations.values()]
            known = [x for each in explanations.values() for x in each.known_lines()]
            below = [*culprit_lines(lists, 2 * self._cap), *known[: len(explanations) == 1]]
            details = [*further, *_indented(below), *remarks, *others]
        teams: list[str] = []
        if gravity(outcome) > gravity(Outcome.PASSED):
            details = [
                *[f"reason: {rule.reason}"] * bool(rule.reason),
                *details,
                f"set at {rule.location}",
            ]
            teams, pages = teams_behind(judgement, blamer)
            if len(pages) > 1 and any(pages):
                shares = (f"{team or 'no owner'} {counted(n, 'page')}" for team, n in pages.items())
                details.insert(0, f"  by owner: {', '.join(shares)}")
        if teams:
            named = ", ".join(capped(teams, _OWNERS_IN_HEADLINE))
            finding += f"; owner{'s' * (len(teams) > 1)}: {named}"
        return Verdict(
            rule_id=rule.id,
            file=str(rule.file),
            location=rule.location,
            target=self._target,
            subject=rule.subject,
            limit=rule.limit,
            outcome=outcome,
            headline=printable(f"{rule.id}: {finding}"),
            details="\n".join(map(printable, details)),
            reason=rule.reason,
            readings=[reading for reading, _ in judgement.readings],
            process_count=len(judgement.judged) if rule.needs_process else 0,
            warnings=[printable(warning) for warning in dict.fromkeys(judgement.warnings)],
            culprits=[
                c for each in explanations.values() for c in (*each.culprits, *each.accepted())
            ],
            process_key=rule.process,
            owners=list(map(printable, teams)),
            brief=None if has_culprits and self._cap is None else "\n".join(map(printable, brief)),
            baseline=None if rule.limit.growth is None else self._release or None,
            of_all_spaces=bool(judgement.judge and judgement.judge.file.reads_zygote_spaces(rule)),
            nearest=nearest_reading(judgement) if outcome is Outcome.PASSED else None,
        )

    def _explanations(
        self, judgement: Judgement, blamer: Blamer
    ) -> Iterator[tuple[ProcessReport, Explanation]]:
        """Explain the worst processes first."""
        for rank, (outcome, process) in enumerate(_over(judgement)):
            if self._cap is not None and rank >= _PROCESSES_EXPLAINED and self._rows_left <= 0:
                return
            # Candidates cost a process's jars and APKs, which a run that warns should not fetch.
            searches = outcome is Outcome.FAILED and (
                self._cap is None or rank < _PROCESSES_SEARCHED
            )
            explanation = Explanation(
                blamer, judgement, process, self._cap, with_candidates=searches
            )
            self._rows_left -= _ROWS_OF_A_PROCESS + len(explanation.blame.rows)
            yield process, explanation

    def _worst(self, judgement: Judgement) -> list[str]:
        over, judged = judgement.excesses, judgement.judged
        spread = f"; {len(over):,} of {len(judged):,} processes are over" * (len(over) > 1)
        return [self._describe_excess(judgement, *pair) + spread for pair in over[:1]]

    def _other_excesses(self, judgement: Judgement) -> list[str]:
        over = judgement.excesses
        named = over[1 : None if self._cap is None else _PROCESSES_NAMED]
        lines = [self._describe_excess(judgement, *pair) for pair in named]
        if (rest := len(over) - len(named) - 1) > 0:
            lines.append(f"and {counted(rest, 'more process', 'more processes')}")
        return lines

    def _by_process(self, judgement: Judgement, explanations: Explanations) -> Iterator[str]:
        """Yield the culprits of each process apart, since each process has its own values."""
        for rank, (reading, process) in enumerate(judgement.excesses):
            if rank:
                yield self._describe_excess(judgement, reading, process)
            for each in [explanations[process]] if process else explanations.values():
                lines = [*culprit_lines([each.culprits]), *each.known_lines()]
                if lines and not process:
                    lines = [f"{with_pid(each.process.name, each.process.pid)}:", *_indented(lines)]
                yield from _indented([*lines, *each.remarks()])

    def _remarks(
        self, judgement: Judgement, blamer: Blamer | None, explanations: Explanations
    ) -> Iterator[str]:
        """Say what else explains the worst reading."""
        rule, cap = judgement.rule, self._cap
        if not judgement.excesses:
            return
        if rule.figure_reader is not None:
            yield from _indented(capped(rule.figure_reader.culprits(), cap))
        elif rule.subject.section == ALL_PROCESSES:
            yield from _indented(self._shares(judgement))
        elif explanations and cap is not None:
            yield from _indented(next(iter(explanations.values())).remarks())
        if len(explanations) < len(_over(judgement)):
            yield f"  the culprits are those of the {len(explanations):,} worst processes"
        # Callers are of all pages, the accepted ones too.
        knows_old = blamer and any(blamer.what_is_new(rule, p) for p in judgement.judged[:1])
        if cap is None or not knows_old:
            yield from describe_callers(judgement, cap)

    def _describe_excess(
        self, judgement: Judgement, reading: Reading, process: ProcessReport | None
    ) -> str:
        names = list(judgement.offenders.get(process, ())) if process else []
        return self._excess(judgement.rule, reading) + f", for {' '.join(capped(names, 1))}" * bool(
            names
        )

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

    def _shares(self, judgement: Judgement) -> list[str]:
        """List what each process adds to a sum, the most first."""
        metric, shares = judgement.rule.subject.metric, _largest_first(judgement)
        lines = [f"{with_pid(p.name, p.pid)}: {show(metric, n)}" for p, n in shares[: self._cap]]
        return lines + and_more(len(shares) - len(lines))


def _over(judgement: Judgement) -> list[tuple[Outcome, ProcessReport]]:
    """Return the processes that are over a limit, or that add to a sum which is."""
    if judgement.rule.subject.section == ALL_PROCESSES:
        shares = _largest_first(judgement)
        return [(reading.outcome, p) for reading, _ in judgement.excesses for p, _ in shares]
    return [(reading.outcome, process) for reading, process in judgement.excesses if process]


def _largest_first(judgement: Judgement) -> list[tuple[ProcessReport, Number]]:
    return sorted(zip(judgement.judged, judgement.shares, strict=True), key=lambda pair: -pair[1])


def _indented(lines: Iterable[str]) -> list[str]:
    return [f"  {line}" for line in lines]


def _within(judgement: Judgement) -> str:
    rule, metric = judgement.rule, judgement.rule.subject.metric
    if rule.subject.section == PROCESSES:
        return f"{rule.process} is running"
    value = judgement.readings[0][0].value if judgement.readings else 0
    return f"{show(metric, value)} is within {rule.limit.describe(metric)}"
