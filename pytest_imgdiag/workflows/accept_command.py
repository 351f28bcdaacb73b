"""The ``budgets accept`` command that a failure offers."""

import os
import shlex
from collections.abc import Iterator, Sequence
from pathlib import Path

from pytest_imgdiag.budgets.judging.evaluate import Judgement
from pytest_imgdiag.budgets.rules import Thresholds
from pytest_imgdiag.errors import ImgdiagError
from pytest_imgdiag.metrics.report import Report
from pytest_imgdiag.workflows.flags import TARGET_FLAGS
from pytest_imgdiag.workflows.targets import TargetOptions


def can_be_accepted(
    judgements: Sequence[Judgement], thresholds: Thresholds, report: Report | None
) -> list[bool]:
    """Tell for each judgement whether it stops the gate, and ``budgets accept`` would mend that."""
    mendable = list(map(_is_mendable, judgements))
    is_stuck = any(j.problems and not can for j, can in zip(judgements, mendable, strict=True))
    if is_stuck or not any(mendable) or not _would_succeed(thresholds, report):
        return [False] * len(judgements)
    return mendable


def _is_mendable(judgement: Judgement) -> bool:
    """Growth takes another baseline, and a process that is missing has most likely crashed."""
    scope, most = judgement.scope, judgement.rule.limit.max
    if scope.errors or scope.absences or (judgement.errors and not judgement.is_stale):
        return False
    if judgement.may_be_misspelt:
        return judgement.judge is not None and judgement.judge.file.only_allows(judgement.rule)
    is_over = most is not None and any(reading.value > most for reading, _ in judgement.readings)
    return is_over or bool(judgement.errors)


def _would_succeed(thresholds: Thresholds, report: Report | None) -> bool:
    """Tell whether ``budgets accept`` would succeed.

    Only an alias or a placeholder can stop it, so it is tried only if there is one.
    """
    has_placeholders = report is not None and any(each.missing for each in report.images.values())
    if not has_placeholders and not any(file.has_aliases for file in thresholds.files):
        return True
    # Local, since most runs edit nothing.
    from pytest_imgdiag.budgets.authoring import accepting, editing

    try:
        changes = accepting.plan(thresholds, [report] if report else [], "a trial")
        editing.edited_files(changes)
    except ImgdiagError:
        return False
    return all(adjustment.new is not None for adjustment in changes.adjustments)


def accept_command(
    paths: Sequence[Path], target: TargetOptions | None, plugins: Sequence[str]
) -> str:
    """Return the ``budgets accept`` command for a POSIX shell in the current folder."""
    words = ["imgdiag", "budgets", "accept", *map(_word, paths)]
    words += _flags(target) if target else ()
    words += (word for plugin in plugins for word in ("--plugin", plugin))
    return shlex.join([*words, "--reason", "why it is wanted"])


def from_current_folder(path: Path) -> Path:
    """pytest makes each path absolute, which would tie the command to one checkout."""
    folder = Path.cwd()
    return path.relative_to(folder) if path.is_relative_to(folder) else path


def _flags(target: TargetOptions) -> Iterator[str]:
    for flag in TARGET_FLAGS:
        given = getattr(target, flag.field)
        for value in filter(None, given if flag.repeatable else [given]):
            yield f"--{flag.name}"
            if flag.parse is not None:
                yield _word(value)


def _word(value: object) -> str:
    if isinstance(value, tuple | list):
        pid, name = value
        return f"{name}={pid}" if name else str(pid)
    if isinstance(value, Path):
        text = str(from_current_folder(value))
        return os.path.join(os.curdir, text) if text.startswith("-") else text
    return str(value).removesuffix(".0") if isinstance(value, float) else str(value)
