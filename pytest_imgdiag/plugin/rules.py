"""One test item for each rule and target."""

from __future__ import annotations

import os
from collections.abc import Generator, Iterator
from pathlib import Path
from typing import Any

import pytest

from pytest_imgdiag.budgets.rules import Rule, ThresholdFile
from pytest_imgdiag.budgets.verdict import Outcome, Verdict
from pytest_imgdiag.plugin.fixtures import MARKER, TARGET_FIXTURE
from pytest_imgdiag.plugin.run import Run
from pytest_imgdiag.text import printable


class RuleItem(pytest.Item):
    def __init__(self, *, run: Run, label: str, rule: Rule, **arguments: Any) -> None:
        super().__init__(**arguments)
        self._run, self.label, self.rule = run, label, rule
        self.verdict: Verdict | None = None

    def setup(self) -> None:
        if self.config.getoption("setupplan", False):
            return
        verdict = self.verdict = self._run.verdict(self.label, self.rule)
        # Raised during set-up, this is an error and not a failure.
        if verdict.outcome is Outcome.ERROR:
            pytest.fail(verdict.message, pytrace=False)
        if verdict.outcome is Outcome.SKIPPED:
            # Without the id, pytest folds the skips of a file into one line.
            pytest.skip(verdict.headline.removeprefix(self.name).lstrip(": "))

    def runtest(self) -> None:
        assert self.verdict
        if self.verdict.outcome is Outcome.FAILED:
            pytest.fail(self.verdict.message, pytrace=False)
        self.add_report_section("call", "stdout", self.verdict.message)

    def repr_failure(self, excinfo: pytest.ExceptionInfo[BaseException], style: Any = None) -> Any:
        if self.verdict and excinfo.errisinstance(pytest.fail.Exception):
            return self.verdict.message
        return super().repr_failure(excinfo, style)

    def reportinfo(self) -> tuple[Path, int, str]:
        return Path(os.path.abspath(self.rule.path)), self.rule.line - 1, self.name


class Thresholds(pytest.File):
    """A threshold file: its rules, or with several targets a level for each."""

    def __init__(self, *, run: Run, file: ThresholdFile, **arguments: Any) -> None:
        super().__init__(**arguments)
        self.run, self.file = run, file

    def collect(self) -> Iterator[pytest.Item | pytest.Collector]:
        if len(self.run.labels) == 1:
            yield from self.items_under(self, self.run.labels[0])
        else:
            for label in self.run.labels:
                yield Target.from_parent(self, name=printable(label), label=label)

    def items_under(self, parent: pytest.Collector, label: str) -> Iterator[RuleItem]:
        for rule in self.file.rules:
            name = printable(rule.id)
            # Given the whole id, pytest 9.2 splits it at the bracket, as --lf does in its cache.
            nodeid = f"{parent.nodeid}::{name}"
            yield RuleItem.from_parent(
                parent, name=name, nodeid=nodeid, run=self.run, label=label, rule=rule
            )


class Target(pytest.Collector):
    def __init__(self, *, label: str, **arguments: Any) -> None:
        super().__init__(**arguments)
        self._label = label

    def collect(self) -> Iterator[RuleItem]:
        assert isinstance(self.parent, Thresholds)
        return self.parent.items_under(self, self._label)


def label_of(run: Run, item: pytest.Item) -> str | None:
    """The target that an item measures, if it does."""
    if isinstance(item, RuleItem):
        return item.label
    if TARGET_FIXTURE in getattr(item, "fixturenames", ()) or item.get_closest_marker(MARKER):
        parameters = item.callspec.params if hasattr(item, "callspec") else {}
        label = parameters.get(TARGET_FIXTURE)
        return label if label in run.labels else run.labels[0]
    return None


class Collection:
    """Adds the rules to whatever else is collected. Nothing here touches a target."""

    def __init__(self, run: Run) -> None:
        self._run = run
        files = run.gate.thresholds.files if run.gate else []
        self._files = {file.path.resolve(): file for file in files}

    @pytest.hookimpl(wrapper=True)
    def pytest_collect_file(
        self, file_path: Path, parent: pytest.Collector
    ) -> Generator[None, list[pytest.Collector], list[pytest.Collector]]:
        collectors = yield
        if not parent.session.isinitpath(file_path):
            return collectors
        if file := self._files.get(file_path.resolve()):
            return [self._collector(parent, file, file_path)]
        if not collectors and file_path.suffix.lower() in (".yaml", ".yml"):
            raise pytest.Collector.CollectError(
                f"{file_path} is not among the threshold files; name it with --imgdiag-thresholds="
            )
        return collectors

    @pytest.hookimpl
    def pytest_generate_tests(self, metafunc: pytest.Metafunc) -> None:
        labels = self._run.labels
        if len(labels) > 1 and label_of(self._run, metafunc.definition) is not None:
            if TARGET_FIXTURE not in metafunc.fixturenames:
                metafunc.fixturenames.append(TARGET_FIXTURE)
            metafunc.parametrize(TARGET_FIXTURE, labels, indirect=True, scope="session")

    # Outermost, so that -k and --deselect see the rules, and no reordering comes after.
    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_collection_modifyitems(
        self, session: pytest.Session, items: list[pytest.Item]
    ) -> Generator[None]:
        if not self._names_rule_ids(session.config):
            collected = {item.rule.file for item in items if isinstance(item, RuleItem)}
            for file in self._files.values():
                if file.path not in collected:
                    path = Path(os.path.abspath(file.path))
                    items += session.genitems(self._collector(session, file, path))
        yield
        rules = {item.nodeid: item for item in items if isinstance(item, RuleItem)}
        items[:] = [*(item for item in items if not isinstance(item, RuleItem)), *rules.values()]

    def _names_rule_ids(self, config: pytest.Config) -> bool:
        paths = [argument.partition("::")[0] for argument in config.args if "::" in argument]
        return any((config.invocation_params.dir / path).resolve() in self._files for path in paths)

    def _collector(self, parent: pytest.Collector, file: ThresholdFile, path: Path) -> Thresholds:
        assert self._run.gate
        nodeid = self._run.gate.file_labels[file.path]
        return Thresholds.from_parent(parent, path=path, nodeid=nodeid, run=self._run, file=file)
