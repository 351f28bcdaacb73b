"""One test item for each rule and target."""

from __future__ import annotations

import os
from collections.abc import Iterator
from pathlib import Path
from types import ModuleType
from typing import Any

import pytest

from pytest_imgdiag.budgets.rules import Rule, ThresholdFile
from pytest_imgdiag.budgets.verdict import Outcome, Verdict
from pytest_imgdiag.plugin.fixtures import MARKER, TARGET_FIXTURE
from pytest_imgdiag.plugin.pytest_internals import fixtures_on_request
from pytest_imgdiag.plugin.state import PluginState
from pytest_imgdiag.text import printable


def _within_budget() -> None:
    """One rule of a threshold file."""


class _IdAsText(pytest.Item):
    """Given the whole id, pytest 9.2 splits it at the bracket, as --lf does in its cache."""

    def __init__(self, name: str, parent: pytest.Collector, **arguments: Any) -> None:
        super().__init__(name, parent, **{**arguments, "nodeid": f"{parent.nodeid}::{name}"})


class RuleItem(pytest.Function, _IdAsText):
    """A test function, so that it can ask for a fixture, and since other plugins expect one."""

    def __init__(self, *, run: PluginState, label: str, rule: Rule, **arguments: Any) -> None:
        super().__init__(callobj=_within_budget, **arguments)
        self._run, self.label, self.rule = run, label, rule
        self.verdict: Verdict | None = None

    def setup(self) -> None:
        super().setup()
        if self.config.getoption("setupplan", False):
            return
        verdict = self.verdict = self._run.verdict(self.label, self.rule, self)
        # Raised during set-up, this is an error and not a failure.
        if verdict.outcome is Outcome.ERROR:
            pytest.fail(verdict.message, pytrace=False)
        if verdict.outcome is Outcome.SKIPPED:
            # Without the id, pytest folds the skips of a file into one line.
            pytest.skip(verdict.finding)

    def runtest(self) -> None:
        assert self.verdict
        if not self.verdict.ok:
            pytest.fail(self.verdict.message, pytrace=False)
        self.add_report_section("call", "stdout", self.verdict.message)

    def repr_failure(self, excinfo: pytest.ExceptionInfo[BaseException]) -> Any:  # type: ignore[override]
        if self.verdict and excinfo.errisinstance(pytest.fail.Exception):
            return self.verdict.message
        return super().repr_failure(excinfo)

    def reportinfo(self) -> tuple[Path, int, str]:
        return Path(printable(os.path.abspath(self.rule.path))), self.rule.line - 1, self.name


class ThresholdsCollector(pytest.Module):
    """A threshold file: its rules, or with several targets a level for each."""

    def __init__(self, *, run: PluginState, file: ThresholdFile, **arguments: Any) -> None:
        super().__init__(**arguments)
        self.run, self.file = run, file
        self.obj = ModuleType(printable(self.path.stem))
        self.obj.__file__ = str(self.path)

    def collect(self) -> Iterator[pytest.Item | pytest.Collector]:
        if len(self.run.labels) == 1:
            yield from self.items_under(self, self.run.labels[0])
        else:
            for label in self.run.labels:
                yield TargetCollector.from_parent(self, name=printable(label), label=label)

    def items_under(self, parent: pytest.Collector, label: str) -> Iterator[RuleItem]:
        target = self.run.fixture_targets.get(label)
        arguments = target.item_arguments if target else {"fixtureinfo": _no_fixtures(parent)}
        for rule in self.file.rules:
            name = printable(rule.id)
            yield RuleItem.from_parent(
                parent, name=name, run=self.run, label=label, rule=rule, **arguments
            )


class TargetCollector(pytest.Collector):
    def __init__(self, *, label: str, **arguments: Any) -> None:
        super().__init__(**arguments)
        self._label = label

    def collect(self) -> Iterator[RuleItem]:
        assert isinstance(self.parent, ThresholdsCollector)
        return self.parent.items_under(self, self._label)


def _no_fixtures(parent: pytest.Collector) -> object:
    """Return a ``fixtureinfo`` that sets up no fixture."""
    # An autouse fixture that restarted the app for each rule would undo what is to be judged.
    return fixtures_on_request(
        pytest.Function.from_parent(parent, name="rule", callobj=_within_budget)
    )


def label_of(run: PluginState, item: pytest.Item) -> str | None:
    """The target that an item measures, if it does."""
    if isinstance(item, RuleItem):
        return item.label
    has_fixture = TARGET_FIXTURE in getattr(item, "fixturenames", ())
    if not has_fixture and not item.get_closest_marker(MARKER):
        return None
    if run.fixture_targets:
        targets = run.fixture_targets.items()
        return next((label for label, each in targets if each and each.is_given_to(item)), None)
    parameters = item.callspec.params if hasattr(item, "callspec") else {}
    label = parameters.get(TARGET_FIXTURE)
    return label if label in run.labels else run.labels[0]
