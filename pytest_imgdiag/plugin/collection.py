"""Adds the rules to whatever else pytest collects, and works out which item measures what."""

from __future__ import annotations

import json
import os
from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import asdict, dataclass, field
from pathlib import Path

import pytest

from pytest_imgdiag.budgets.rules import ThresholdFile
from pytest_imgdiag.plugin.fixtures import TARGET_FIXTURE, target_definitions
from pytest_imgdiag.plugin.rules import RuleItem, ThresholdsCollector, label_of
from pytest_imgdiag.plugin.state import PluginState
from pytest_imgdiag.text import printable


@dataclass
class Plan:
    """What collection found. An xdist controller learns it from its workers."""

    fixture_labels: list[str] = field(default_factory=list)
    # The target of each selected item that has one.
    label_by_id: dict[str, str] = field(default_factory=dict)
    # The targets of which some item was deselected.
    deselected: list[str] = field(default_factory=list)
    # By target, the positions of the selected rules among all rules.
    selected_rules: dict[str, list[int]] = field(default_factory=dict)
    # What collection met and no rule judges: for the summary, and what keeps the run from passing.
    notes: list[str] = field(default_factory=list)
    problems: list[str] = field(default_factory=list)
    # For --imgdiag-update: the id of each test, selected or not, and why others are missing.
    test_ids: list[str] = field(default_factory=list)
    uncollected: str | None = None
    # Why the run cannot start.
    error: str | None = None

    def to_json(self) -> str:
        return json.dumps(asdict(self))

    @classmethod
    def from_json(cls, text: str) -> Plan:
        return cls(**json.loads(text))


def files_with_named_ids(config: pytest.Config) -> set[Path]:
    paths = [argument.partition("::")[0] for argument in config.args if "::" in argument]
    return {(config.invocation_params.dir / path).resolve() for path in paths}


def _chooses_its_targets(test: pytest.Function) -> bool:
    """Whether the project gives the fixture parameters, which pytest allows only once."""
    for mark in test.iter_markers("parametrize"):
        names = mark.args[0] if mark.args else mark.kwargs.get("argnames", ())
        if TARGET_FIXTURE in (
            map(str.strip, names.split(",")) if isinstance(names, str) else names
        ):
            return True
    if TARGET_FIXTURE not in test.fixturenames:
        return False
    for definition in reversed(target_definitions(test)):
        if definition.params is not None or TARGET_FIXTURE not in definition.argnames:
            return definition.params is not None
    return False


class Collection:
    """Adds the rule items to pytest's collection, without touching a target."""

    def __init__(self, run: PluginState) -> None:
        self._run = run
        files = run.gate.thresholds.files if run.gate else []
        self._files = {file.path.resolve(): file for file in files}
        self._collected: Counter[str | None] = Counter()
        self._tests: list[pytest.Item] = []

    @pytest.hookimpl
    def pytest_generate_tests(self, metafunc: pytest.Metafunc) -> None:
        labels = list(self._run.attachments)
        is_measuring = len(labels) > 1 and label_of(self._run, metafunc.definition) is not None
        if is_measuring and not _chooses_its_targets(metafunc.definition):
            if TARGET_FIXTURE not in metafunc.fixturenames:
                metafunc.fixturenames.append(TARGET_FIXTURE)
            metafunc.parametrize(TARGET_FIXTURE, labels, indirect=True, scope="session")

    def collector_of(self, parent: pytest.Collector, path: Path) -> ThresholdsCollector | None:
        file = self._files.get(path.resolve())
        return self._collector(parent, file, path) if file else None

    def add_rules(self, session: pytest.Session, items: list[pytest.Item]) -> None:
        named_ids = files_with_named_ids(session.config) & set(self._files)
        named_whole = set(self._run.settings.named_thresholds)
        collected = {item.rule.file for item in items if isinstance(item, RuleItem)}
        for real_path, file in self._files.items():
            path = Path(os.path.abspath(file.path))
            is_wanted = not named_ids or not named_whole.isdisjoint(path.parents)
            if is_wanted and (file.path not in collected or real_path in named_ids):
                items += session.genitems(self._collector(session, file, path))
        self._tests = [item for item in items if not isinstance(item, RuleItem)]
        self._collected = Counter(self._labels_by_id(items).values())

    def arrange(self, items: list[pytest.Item]) -> Plan:
        """Order the selected items, and note what was deselected."""
        tests = [item for item in items if not isinstance(item, RuleItem)]
        # Not by id, which a conftest.py may have replaced with the docstring that all rules share.
        rules = {(i.label, i.rule): i for i in items if isinstance(i, RuleItem)}.values()
        items[:] = self._in_order(tests, rules)

        label_by_id = self._labels_by_id(items)
        self._run.last_ids = {label: nodeid for nodeid, label in label_by_id.items()}
        self._run.deselected_rules = {label: set(self._run.rules) for label in self._run.labels}
        for item in rules:
            self._run.deselected_rules[item.label].discard(item.rule)
        deselected = self._collected - Counter(label_by_id.values())
        selected = {
            label: [n for n, rule in enumerate(self._run.rules) if rule not in left_out]
            for label, left_out in self._run.deselected_rules.items()
        }
        fixture_labels = list(self._run.fixture_targets)
        plan = Plan(fixture_labels, label_by_id, list(map(str, deselected)), selected)
        if self._run.settings.update:
            plan.test_ids = [test.nodeid for test in self._tests]
        return plan

    def _in_order(self, tests: list[pytest.Item], rules: Iterable[RuleItem]) -> list[pytest.Item]:
        """The rules go last, or for a fixture's parameter before the next one replaces it."""
        run = self._run
        last_test = dict.fromkeys(run.labels, len(tests))
        for label, target in run.fixture_targets.items():
            if target and target.is_parametrized:
                sharing = [n for n, test in enumerate(tests) if target.has_parameters_of(test)]
                last_test[label] = max(sharing, default=len(tests))
        rules_after: defaultdict[int, list[RuleItem]] = defaultdict(list)
        for rule in sorted(rules, key=lambda rule: run.fixture_rank(rule.label)):
            rules_after[last_test[rule.label]].append(rule)
        ordered: list[pytest.Item] = []
        for position, test in enumerate(tests):
            ordered += [test, *rules_after.get(position, ())]
        return [*ordered, *rules_after[len(tests)]]

    def _labels_by_id(self, items: list[pytest.Item]) -> dict[str, str]:
        labels = {item.nodeid: label_of(self._run, item) for item in items}
        return {nodeid: label for nodeid, label in labels.items() if label is not None}

    def _collector(
        self, parent: pytest.Collector, file: ThresholdFile, path: Path
    ) -> ThresholdsCollector:
        assert self._run.gate
        nodeid = self._run.gate.file_labels[file.path]
        return ThresholdsCollector.from_parent(
            parent, name=printable(path.name), path=path, nodeid=nodeid, run=self._run, file=file
        )
