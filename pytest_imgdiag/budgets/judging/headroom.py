"""Finds where a rule that passed has the least room."""

from collections.abc import Iterator
from contextlib import suppress

from pytest_imgdiag.budgets.judging.evaluate import Judge, Judgement, ceiling_of
from pytest_imgdiag.budgets.rules import NAMING_SECTIONS, UNLISTED, Rule
from pytest_imgdiag.budgets.verdict import Outcome, Reading
from pytest_imgdiag.errors import MeasurementError
from pytest_imgdiag.metrics.names import Number
from pytest_imgdiag.metrics.process_report import ProcessReport

_ANY_CLEAN_NAME = "any that is clean"


def nearest_reading(judgement: Judgement) -> Reading | None:
    """Return the reading with the least room, which may be of something that is clean."""
    readings = [reading for reading, _ in judgement.readings]
    if judgement.judge:
        # The gate needs no baseline for what is clean, so it has passed even if that has none.
        with suppress(MeasurementError):
            readings += _left_out(judgement, judgement.judge)
    warn = judgement.rule.limit.warn or 0
    return min(
        readings, key=lambda r: (warn if r.limit is None else r.limit) - r.value, default=None
    )


def _left_out(judgement: Judgement, judge: Judge) -> Iterator[Reading]:
    """Yield the passing readings that the judgement did not keep.

    Under a growth rule, the lowest values can have the least room.
    """
    rule, subject = judgement.rule, judgement.rule.subject
    grows = rule.limit.growth is not None
    judged = (p for p in judgement.judged if not (grows and judge.baseline.is_excused(p)))
    if subject.section == UNLISTED and grows:
        for process in judged:
            then = judge.baseline.figures(subject, process)
            for name, value in judge.values[process.image].by_name(subject, process).items():
                yield _passed(rule, process, value.low, then(name).low, name)
            yield _passed(rule, process, 0, 0, _ANY_CLEAN_NAME)
    elif subject.section in NAMING_SECTIONS:
        read = {process for _, process in judgement.readings}
        for process in (each for each in judged if each not in read):
            before = judge.baseline.figures(subject, process)(subject.name).low if grows else None
            yield _passed(rule, process, 0, before)
            if not before:
                return


def _passed(
    rule: Rule, process: ProcessReport, value: Number, then: Number | None, of: str | None = None
) -> Reading:
    limit = ceiling_of(rule, then, process, of or "")
    return Reading(process.pid, process.name, value, Outcome.PASSED, then, limit, of)
