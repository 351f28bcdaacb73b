"""What the doctor found on a target, with its text and JSON."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from textwrap import fill
from typing import Literal

from pytest_imgdiag.stored import Json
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
    can_trace: bool = False
    # Apart from the checks, since no metric depends on it. None without a live target.
    tracing: Check | None = None

    @property
    def can_measure(self) -> bool:
        return bool(self.measurable)


def diagnoses_json(diagnoses: Sequence[Diagnosis]) -> Json:
    targets = [{**asdict(each), "can_measure": each.can_measure} for each in diagnoses]
    return {"schema": _SCHEMA, "targets": targets}


def render_text(diagnoses: Sequence[Diagnosis]) -> str:
    return "\n\n".join(map(_diagnosis_text, diagnoses))


def _diagnosis_text(diagnosis: Diagnosis) -> str:
    checks = map(_check_text, filter(None, [*diagnosis.checks, diagnosis.tracing]))
    return "\n".join([printable(diagnosis.name), *checks, "", *_conclusion(diagnosis)])


def _check_text(check: Check) -> str:
    start = f"  {check.status:{_STATUS_WIDTH}}{check.name:{_NAME_WIDTH}}"
    return start + f"\n{'':{len(start)}}".join(map(printable, check.detail.split("\n")))


def _conclusion(diagnosis: Diagnosis) -> list[str]:
    if not diagnosis.can_measure:
        return ["Nothing can be measured."]
    if failed := [check.name for check in diagnosis.checks if check.status == "failed"]:
        return [f"A capture works, but mend what failed before you trust it: {', '.join(failed)}."]
    if not diagnosis.unavailable:
        return ["Every metric can be measured."]
    lines = ["Can be measured:", _listed(diagnosis.measurable)]
    for reason in dict.fromkeys(diagnosis.unavailable.values()):
        metrics = [metric for metric, why in diagnosis.unavailable.items() if why == reason]
        lines += [f"Cannot be measured ({printable(reason)}):", _listed(metrics)]
    return lines


def _listed(metrics: Sequence[str]) -> str:
    return fill(", ".join(metrics), _LINE_WIDTH, initial_indent="  ", subsequent_indent="  ")
