"""The state of a pytest run that has a target or threshold files."""

import os
from pathlib import Path

import pytest

from pytest_imgdiag.budgets.rules import Rule
from pytest_imgdiag.budgets.verdict import Verdict
from pytest_imgdiag.plugin.settings import Settings
from pytest_imgdiag.workflows.attachment import Attachment
from pytest_imgdiag.workflows.gate import STEP_SUMMARY, Gate, Judgement

# The label under which rules that need no process are judged when there is no target.
NO_TARGET = ""


class Run:
    """The targets by label, each opened on first use and judged at most once."""

    def __init__(self, settings: Settings, root: Path) -> None:
        self.settings = settings
        self.gate: Gate | None = None
        if settings.thresholds:
            self.gate = Gate(
                settings.thresholds, settings.target, root, settings.baseline, settings.history
            )
        sources = settings.target.by_source() if settings.target.is_given else {}
        self.attachments = {label: Attachment(source) for label, source in sources.items()}
        self.labels = list(sources) or [NO_TARGET]
        self.rules = self.gate.thresholds.rules if self.gate else []
        self.judgements: dict[str, Judgement] = {}
        self._positions = {rule: position for position, rule in enumerate(self.rules)}

    @property
    def needs_reports(self) -> bool:
        """Whether anything is to be written at the end that needs more than the verdicts."""
        settings = self.settings
        summary = os.environ.get(STEP_SUMMARY) and self.rules
        return bool(settings.outputs or settings.record or settings.update or summary)

    def verdict(self, label: str, rule: Rule) -> Verdict:
        assert self.gate
        if label not in self.judgements:
            self.judgements[label] = self.gate.judge(label, self.attachments.get(label))
        return self.judgements[label].verdicts[self._positions[rule]]

    @pytest.hookimpl
    def pytest_unconfigure(self) -> None:
        for attachment in self.attachments.values():
            attachment.close()
