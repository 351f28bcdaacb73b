"""What ``imgdiag doctor`` found, as text and as JSON."""

import json
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from textwrap import fill
from typing import Literal

from pytest_imgdiag.text import printable

_SCHEMA = 1
_STATUS_WIDTH = 9
_NAME_WIDTH = 15
_LINE_WIDTH = 100


@dataclass
class Check:
    """The ``detail`` of a check that is not ok says what to do about it."""

    name: str
    status: Literal["ok", "limited", "failed"]
    detail: str


@dataclass
class Diagnosis:
    """One target. ``measurable`` and ``unavailable`` are what a trial capture gave."""

    name: str
    checks: list[Check] = field(default_factory=list)
    measurable: list[str] = field(default_factory=list)
    unavailable: dict[str, str] = field(default_factory=dict)

    @property
    def can_measure(self) -> bool:
        return bool(self.measurable)


def render_json(diagnoses: Sequence[Diagnosis]) -> str:
    targets = [{**asdict(each), "can_measure": each.can_measure} for each in diagnoses]
    return json.dumps({"schema": _SCHEMA, "targets": targets}, indent=2)


def render_text(diagnoses: Sequence[Diagnosis]) -> str:
    return "\n\n".join(
        "\n".join([printable(each.name), *map(_check_text, each.checks), "", *_conclusion(each)])
        for each in diagnoses
    )


def _check_text(check: Check) -> str:
    start = f"  {check.status:{_STATUS_WIDTH}}{check.name:{_NAME_WIDTH}}"
    return start + f"\n{'':{len(start)}}".join(map(printable, check.detail.split("\n")))


def _conclusion(diagnosis: Diagnosis) -> list[str]:
    if not diagnosis.can_measure:
        return ["Nothing can be measured."]
    if not diagnosis.unavailable:
        return ["Every metric can be measured."]
    lines = ["Can be measured:", _listed(diagnosis.measurable)]
    for reason in dict.fromkeys(diagnosis.unavailable.values()):
        metrics = [metric for metric, why in diagnosis.unavailable.items() if why == reason]
        lines += [f"Cannot be measured ({printable(reason)}):", _listed(metrics)]
    return lines


def _listed(metrics: Sequence[str]) -> str:
    return fill(", ".join(metrics), _LINE_WIDTH, initial_indent="  ", subsequent_indent="  ")
