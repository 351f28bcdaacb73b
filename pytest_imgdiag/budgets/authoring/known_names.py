"""The names that belong under ``known_processes``."""

from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from pytest_imgdiag.budgets.authoring.spelling import process_pattern
from pytest_imgdiag.budgets.judging.scope import is_transient_name
from pytest_imgdiag.metrics.process_report import ProcessReport
from pytest_imgdiag.text import printable


class AddedName(NamedTuple):
    path: Path
    name: str

    def to_json(self) -> dict[str, object]:
        return {"file": str(self.path), "name": self.name}

    def __str__(self) -> str:
        return printable(f"{self.path}: + known_processes: {self.name}")


def lasting_names(processes: Iterable[ProcessReport]) -> list[str]:
    names = {process.name for process in processes}
    return sorted({process_pattern(name) for name in names if not is_transient_name(name)})
