"""The ``dex:`` section of threshold files. Its rules need no process."""

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

from pytest_imgdiag.budgets.limits import parse_amount, show
from pytest_imgdiag.budgets.reading.sections import Context, read_limits
from pytest_imgdiag.budgets.reading.yaml_tree import Node
from pytest_imgdiag.budgets.rules import FileEntry, Rule
from pytest_imgdiag.dex.layout.analysis import (
    DEFAULT_PAGE_SIZE,
    DEFAULT_STALE_RULES,
    check_page_size,
)
from pytest_imgdiag.dex.layout.report import DexFigures, DexReport, measure_dex
from pytest_imgdiag.dex.sections import SECTION_NAMES
from pytest_imgdiag.errors import UsageError
from pytest_imgdiag.files import note_input
from pytest_imgdiag.metrics.findings import Holder

DEX = "dex"
_TOUCHED_PAGES = "touched_pages"
METRICS = ("bytes", "pages", _TOUCHED_PAGES)
KEYS = ("file", "profile", "stale_rules", "page_size", "reason", "totals", "sections")
_LARGEST_SHOWN = 5


@dataclass
class _Measurement:
    """One entry's file, measured when a rule first asks, and once for all its rules."""

    path: Path
    profile: Path | None
    page_size: int
    stale_rules: int

    @cached_property
    def sizes(self) -> DexReport:
        return measure_dex(self.path, None, self.page_size)

    @cached_property
    def with_profile(self) -> DexReport:
        return measure_dex(self.path, self.profile, self.page_size, stale_rules=self.stale_rules)


@dataclass(frozen=True)
class _DexFigureReader:
    measurement: _Measurement
    section: str | None
    metric: str

    def value(self) -> int:
        report = self._report()
        return self._value(report.sections[self.section] if self.section else report.totals)

    def culprits(self) -> list[str]:
        report = self._report()
        ranked = sorted(report.sections, key=lambda name: -self._value(report.sections[name]))
        names = [self.section] if self.section else ranked[:_LARGEST_SHOWN]
        return [*(self._describe(name, report.sections[name]) for name in names), *report.warnings]

    def holders(self) -> Counter[Holder]:
        path = self.measurement.path
        return Counter({Holder(path.name, None, path.name): self.value()})

    def _describe(self, name: str, figures: DexFigures) -> str:
        text = f"{name}: {show(self.metric, self._value(figures))}"
        if self.metric == _TOUCHED_PAGES:
            text += f" pages touched, where {figures.fewest_pages:,} could hold the same items"
        return text

    def _report(self) -> DexReport:
        # A stale profile is no reason to leave the sizes unjudged.
        if self.metric == _TOUCHED_PAGES:
            return self.measurement.with_profile
        return self.measurement.sizes

    def _value(self, figures: DexFigures) -> int:
        value: int = getattr(figures, self.metric)
        return value


def read_dex_rules(node: Node, context: Context) -> Iterator[Rule]:
    example = "app.apk: {sections: {CodeItem: {bytes: 2 MiB}}}"
    for name, entry in node.mapping(DEX, f"{DEX}: {{{example}}}").items():
        if loose := entry.mapping(name, example).keys() & set(METRICS):
            raise entry.error(f"{min(loose)} belongs under totals, or under one of the sections")
        entries = entry.entries(name, example, KEYS)
        limits: dict[str | None, Node] = {}
        if "totals" in entries:
            limits[None] = entries["totals"]
        if "sections" in entries:
            limits.update(entries["sections"].entries("sections", example, SECTION_NAMES).items())
        if not limits:
            raise entry.error(f"{name} has no rule; write it as in '{example}'")
        measurement = _read_measurement(name, entry, entries)
        noted = context.with_notes(entries)
        for section, metrics in limits.items():
            subject = f"{name}:{section}" if section else name
            for rule in read_limits(metrics, DEX, subject, METRICS, noted):
                if rule.subject.metric == _TOUCHED_PAGES and not measurement.profile:
                    raise metrics.error(f"{_TOUCHED_PAGES} needs a profile; add one under {name}")
                if rule.optional:
                    raise metrics.error("a dex rule cannot be optional; remove that key")
                reader = _DexFigureReader(measurement, section, rule.subject.metric)
                yield replace(rule, figure_reader=reader, entry=FileEntry(name, measurement.path))


def _read_measurement(name: str, entry: Node, entries: dict[str, Node]) -> _Measurement:
    folder = entry.path.parent
    path = folder / (entries["file"].text("file") if "file" in entries else name)
    profile = folder / entries["profile"].text("profile") if "profile" in entries else None
    for named in filter(None, (path, profile)):
        note_input(named)
    page_size = DEFAULT_PAGE_SIZE
    if node := entries.get("page_size"):
        try:
            page_size = int(parse_amount("bytes", node.text("page_size")))
            check_page_size(page_size)
        except (ValueError, UsageError):
            raise node.error("page_size must be a power of two, such as 4096 or 16 KiB") from None
    stale_rules = DEFAULT_STALE_RULES
    if node := entries.get("stale_rules"):
        if not (percentage := re.fullmatch(r"(100|[0-9]{1,2}) ?%", node.text("stale_rules"))):
            raise node.error("stale_rules must be a whole percentage, such as 25%")
        stale_rules = int(percentage[1])
    return _Measurement(path, profile, page_size, stale_rules)
