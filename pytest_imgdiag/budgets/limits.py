"""Limits, and the numbers in them as people write and read them."""

import math
import re
from dataclasses import dataclass
from decimal import Decimal

from pytest_imgdiag.metrics.names import Number, metric_type
from pytest_imgdiag.text import byte_size

_QUANTITY = re.compile(
    r"\+?(?P<number>(\d[\d_]{0,24}(\.\d{0,20})?|\.\d{1,20})(e[+-]?\d{1,2})?)"
    r"\s*(?P<unit>%|(?P<prefix>[kmg])(i?b)?|b|bytes?)?",
    re.IGNORECASE,
)
_SCALES = {"": 1, "k": 1 << 10, "m": 1 << 20, "g": 1 << 30}


@dataclass(frozen=True)
class Limit:
    """What a rule allows. A value equal to a limit passes."""

    max: Number | None = None
    warn: Number | None = None
    # The rise allowed over the baseline, as an amount or, with ``is_percent``, a share of it.
    growth: Number | None = None
    is_percent: bool = False
    noise: Number = 0

    def ceiling_over(self, baseline: Number) -> Number:
        """The highest value that the growth rule lets pass."""
        growth = self.growth or 0
        return baseline + max(baseline * growth / 100 if self.is_percent else growth, self.noise)

    def describe(self, metric: str) -> str:
        """``max 160 KiB, growth 5%``."""
        amounts = {"max": self.max, "warn": self.warn, "growth": self.growth}
        parts = {key: show(metric, n) for key, n in amounts.items() if n is not None}
        if self.is_percent and self.growth is not None:
            parts["growth"] = f"{self.growth:g}%"
        if self.noise:
            parts["noise"] = show(metric, self.noise)
        return ", ".join(f"{key} {amount}" for key, amount in parts.items()) or "no limit"


def ceiling(limit: Limit, baseline: Number | None) -> Number | None:
    """The highest value that does not fail."""
    ceilings = (limit.max, None if baseline is None else limit.ceiling_over(baseline))
    return min((value for value in ceilings if value is not None), default=None)


def rounded_down(metric: str, highest: Number | None) -> Number | None:
    """Drop a ceiling's fraction where the metric has none, which changes no outcome."""
    has_fractions = metric_type(metric).unit in ("share", "number")
    return highest if highest is None or has_fractions else math.floor(highest)


def is_size(metric: str) -> bool:
    return metric_type(metric).unit == "bytes"


def parse_amount(metric: str, text: str) -> Number:
    """Read ``60``, ``1e3``, ``64kb`` or ``1.5 MiB``. A ``ValueError`` carries the remedy."""
    unit = metric_type(metric).unit
    example = "4096 or 160 KiB" if unit == "bytes" else "0 or 60"
    found = _QUANTITY.fullmatch(text)
    if found is None:
        raise ValueError(f"write a number of 0 or more, without separators, such as {example}")
    if found["unit"] == "%":
        if unit != "share":
            raise ValueError("a percentage belongs under growth, as in {growth: 5%}")
        return float(Decimal(found["number"]) / 100)
    number = Decimal(found["number"]) * _SCALES[(found["prefix"] or "").lower()]
    if found["unit"] and unit not in ("bytes", "number"):
        raise ValueError(f"{metric} is not a size, so write it without a unit")
    if unit in ("share", "number"):
        return int(number) if number == int(number) else float(number)
    # Half the world writes a thousand as 1.000.
    if not found["prefix"] and (number != int(number) or re.search(r"\.\d{3}$", found["number"])):
        raise ValueError(f"write a whole number, without separators, such as {example}")
    return int(number)


def parse_percentage(text: str) -> float:
    found = _QUANTITY.fullmatch(text)
    if found is None or found["unit"] != "%":
        raise ValueError("write a percentage of 0 or more, such as 5% or 2.5%")
    return float(Decimal(found["number"]))


def spell(metric: str, value: Number) -> str:
    """A value as a threshold file writes it."""
    if is_size(metric) and value:
        for unit, scale in (("MiB", 1 << 20), ("KiB", 1 << 10)):
            if value % scale == 0:
                return f"{int(value // scale)} {unit}"
    return repr(value)


def show(metric: str, value: Number) -> str:
    """A value for a reader. A size is never rounded without its exact number."""
    number = f"{int(value):,}" if value == int(value) else f"{round(value, 4):,}"
    if not is_size(metric):
        return number
    if abs(value) < 1024:
        return f"{number} B"
    return spell(metric, value) if value % 1024 == 0 else f"{number} B ({byte_size(value)})"
