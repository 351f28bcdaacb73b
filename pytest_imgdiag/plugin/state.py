"""The state of a pytest run that has a target or threshold files."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path

import pytest

from pytest_imgdiag.budgets.rules import Rule
from pytest_imgdiag.budgets.verdict import Verdict
from pytest_imgdiag.errors import ImgdiagError, MeasurementError, UsageError
from pytest_imgdiag.plugin.fixture_targets import FixtureTarget
from pytest_imgdiag.plugin.pytest_internals import fixture_value
from pytest_imgdiag.plugin.settings import NEEDS_A_TARGET, Settings
from pytest_imgdiag.workflows.attachment import Attachment
from pytest_imgdiag.workflows.gate import Gate, TargetResult

# The label under which rules that need no process are judged when there is no target.
NO_TARGET = ""


class PluginState:
    """The targets by label, each opened on first use and judged at most once."""

    def __init__(
        self,
        settings: Settings,
        root: Path,
        fixture_targets: Mapping[str, FixtureTarget | None],
        any_metric: bool,
        detail: bool,
    ) -> None:
        self.settings = settings
        self.gate: Gate | None = None
        if settings.thresholds:
            self.gate = Gate(
                settings.thresholds,
                settings.target,
                root,
                settings.baseline,
                settings.history,
                any_metric=any_metric,
                detail=detail,
            )
        sources = settings.target.by_source() if settings.target.is_given else {}
        # The targets of the flags. Without any, those of fixtures; a controller has only labels.
        self.attachments = {label: Attachment(source) for label, source in sources.items()}
        self.fixture_targets = dict(fixture_targets)
        self.labels = [*sources, *fixture_targets] or [NO_TARGET]
        self.rules = self.gate.thresholds.rules if self.gate else []
        self.target_results: dict[str, TargetResult] = {}
        # The targets that a test has measured, and the last item of each target.
        self.tested: set[str] = set()
        self.last_ids: dict[str, str] = {}
        self.deselected_rules: dict[str, set[Rule]] = {}
        # With those of the fixtures, once a rule or the last test has asked for them.
        self.opened = dict(self.attachments)
        self._positions = {rule: position for position, rule in enumerate(self.rules)}

    @property
    def has_target(self) -> bool:
        return self.labels != [NO_TARGET]

    def require_target(self) -> str | None:
        """Raise if rules lack their target. If nobody asked for them, return what to say."""
        if self.has_target or not (self.gate and self.gate.thresholds.needs_process):
            return None
        problem = f"the budgets need a target; {NEEDS_A_TARGET}"
        if self.settings.asks_for_a_gate:
            raise UsageError(problem)
        return f"{', '.join(self.gate.file_labels.values())} not judged: {problem}"

    def needs_reports(self, has_step_summary: bool) -> bool:
        """Whether anything is to be written at the end that needs more than the verdicts."""
        settings = self.settings
        summary = has_step_summary and self.rules
        return bool(settings.outputs or settings.record or settings.update or summary)

    def fixture_rank(self, label: str) -> int:
        return self.labels.index(label) if self.fixture_targets else 0

    def verdict(self, label: str, rule: Rule, item: pytest.Function) -> Verdict:
        assert self.gate
        if label not in self.target_results:
            try:
                attachment = self._open(label, item)
            except MeasurementError as error:
                self.target_results[label] = self.gate.fail(label, error)
            else:
                # A fixture ends its processes, so the command that a failure offers needs a file.
                folder = partial(_new_folder, item) if label in self.fixture_targets else None
                self.target_results[label] = self.gate.judge(
                    label, attachment, is_tested=label in self.tested, lasting_folder=folder
                )
        return self.target_results[label].verdicts[self._positions[rule]]

    def unreached(self, label: str, reason: str) -> list[Verdict]:
        """An error for each rule, to stand where pytest never came to its verdict."""
        return self.gate.fail(label, MeasurementError(reason)).verdicts if self.gate else []

    def measure(self, label: str, item: pytest.Function) -> None:
        """Keep a target's report for the end of a run that has no rules."""
        # At the end, a target that has no report is an error.
        with suppress(ImgdiagError):
            attachment = self._open(label, item)
            assert attachment
            snapshot = attachment.capture()
            self.target_results[label] = TargetResult([], snapshot, attachment.report(snapshot))

    def _open(self, label: str, item: pytest.Function) -> Attachment | None:
        if target := self.fixture_targets.get(label):
            attachment = self.opened[label] = target.open(item)
            if len(self.labels) > 1:
                attachment.options = replace(attachment.options, label=label)
        return self.opened.get(label)

    @pytest.hookimpl
    def pytest_unconfigure(self) -> None:
        for attachment in self.attachments.values():
            attachment.close()


def _new_folder(item: pytest.Function) -> Path:
    """Make a temporary folder, which pytest keeps for the next few runs."""
    factory = fixture_value(item, "tmp_path_factory")
    assert isinstance(factory, pytest.TempPathFactory)
    return factory.mktemp("imgdiag")
