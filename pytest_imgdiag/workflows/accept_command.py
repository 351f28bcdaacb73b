"""The ``budgets accept`` command that a failure offers."""

import os
import shlex
from collections.abc import Iterator, Sequence
from pathlib import Path

from pytest_imgdiag.budgets.verdict import Outcome, Verdict
from pytest_imgdiag.workflows.flags import TARGET_FLAGS
from pytest_imgdiag.workflows.targets import TargetOptions


def can_be_accepted(verdict: Verdict) -> bool:
    """Growth is accepted by recording another baseline, and an error not at all."""
    highest, value = verdict.limit.max, verdict.value
    return verdict.outcome is Outcome.FAILED and highest is not None and (value or 0) > highest


def accept_command(
    paths: Sequence[Path], target: TargetOptions | None, plugins: Sequence[str]
) -> str:
    """For a POSIX shell in the current folder."""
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
