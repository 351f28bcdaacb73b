"""The names that belong under ``known_processes``."""

import re
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from pytest_imgdiag.budgets.authoring.spelling import process_pattern
from pytest_imgdiag.metrics.report import ProcessReport
from pytest_imgdiag.text import printable

# A process of such a name may become any app between the look at its name and the read.
_PASSING_NAME = re.compile(r"(usap|zygote)(32|64)?|<pre-initialized>")


class AddedName(NamedTuple):
    path: Path
    name: str

    def to_json(self) -> dict[str, object]:
        return {"file": str(self.path), "name": self.name}

    def __str__(self) -> str:
        return printable(f"{self.path}: + known_processes: {self.name}")


def lasting_names(processes: Iterable[ProcessReport]) -> list[str]:
    names = {process.name for process in processes}
    return sorted({process_pattern(name) for name in names if not _PASSING_NAME.fullmatch(name)})
