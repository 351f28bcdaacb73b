"""Gathers each target's results from the test reports, which is how they leave an xdist worker."""

from __future__ import annotations

import base64
import json
from collections.abc import Generator
from dataclasses import dataclass, field
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import pytest

from pytest_imgdiag.budgets.verdict import Outcome, Verdict
from pytest_imgdiag.capture.snapshot_file import load_snapshot, save_snapshot
from pytest_imgdiag.metrics.measure import measure
from pytest_imgdiag.metrics.report import Report
from pytest_imgdiag.plugin.rules import RuleItem, label_of
from pytest_imgdiag.plugin.run import Run
from pytest_imgdiag.reports.wording import describe_problems
from pytest_imgdiag.text import counted
from pytest_imgdiag.workflows.gate import Judgement
from pytest_imgdiag.workflows.targets import TargetOptions

_ATTRIBUTE = "imgdiag_news"
# Set by a controller that will write more than verdicts.
_SEND_SNAPSHOTS = "imgdiag_send_snapshots"


@dataclass
class TargetTally:
    # By file and rule id, so that a rerun replaces its earlier result.
    verdicts: dict[tuple[str, str], Verdict] = field(default_factory=dict)
    measured_by_a_test: bool = False
    overview: str = ""
    warnings: list[str] = field(default_factory=list)
    # What ``_pack`` made of a worker's measurement.
    packed: dict[str, Any] | None = None


class Tally:
    def __init__(self, run: Run) -> None:
        self._run = run
        self._announced: set[str] = set()
        self.targets = {label: TargetTally() for label in run.labels}

    @pytest.hookimpl(optionalhook=True)
    def pytest_configure_node(self, node: Any) -> None:
        node.workerinput[_SEND_SNAPSHOTS] = self._run.needs_reports

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_makereport(
        self, item: pytest.Item
    ) -> Generator[None, pytest.TestReport, pytest.TestReport]:
        report = yield
        label = label_of(self._run, item)
        if label is not None and (news := self._news(item, label, report)):
            # As ASCII JSON, since execnet refuses the lone surrogates that a heap can hold.
            setattr(report, _ATTRIBUTE, json.dumps({"label": label, **news}))
        return report

    @pytest.hookimpl
    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        if not hasattr(report, _ATTRIBUTE):
            return
        news = json.loads(getattr(report, _ATTRIBUTE))
        tally = self.targets[news.pop("label")]
        if "verdict" in news:
            verdict = Verdict.from_json(news.pop("verdict"))
            tally.verdicts[verdict.file, verdict.rule_id] = verdict
        vars(tally).update(news)

    def verdicts(self) -> list[Verdict]:
        return [verdict for tally in self.targets.values() for verdict in tally.verdicts.values()]

    def reports(self) -> list[Report]:
        """The reports that the rules judged, in the order of the targets."""
        reports = []
        for label, tally in self.targets.items():
            judgement = self._run.judgements.get(label)
            if judgement and judgement.report:
                reports.append(judgement.report)
            elif tally.packed:
                reports.append(_unpack(tally.packed, self._run.attachments[label].options))
        return reports

    def unmeasured(self) -> list[str]:
        """The targets of which no test and no rule has said anything."""
        return [label for label, tally in self.targets.items() if not self._is_measured(tally)]

    def _is_measured(self, tally: TargetTally) -> bool:
        outcomes = [verdict.outcome for verdict in tally.verdicts.values()]
        if set(outcomes) == {Outcome.SKIPPED} and len(outcomes) == len(self._run.rules):
            # Every rule was asked, and each is optional.
            return True
        return tally.measured_by_a_test or bool(set(outcomes) - {Outcome.SKIPPED, Outcome.ERROR})

    def _news(self, item: pytest.Item, label: str, report: pytest.TestReport) -> dict[str, Any]:
        if not isinstance(item, RuleItem):
            attachment = self._run.attachments.get(label)
            has_run = report.when == "call" and not report.skipped
            has_measured = has_run and attachment and attachment.has_captured
            return {"measured_by_a_test": True} if has_measured else {}
        if report.when != "setup" or item.verdict is None:
            return {}
        news: dict[str, Any] = {"verdict": item.verdict.to_json()}
        judgement = self._run.judgements[label]
        if judgement.report and label not in self._announced:
            self._announced.add(label)
            news.update(
                overview=_overview(judgement.report), warnings=describe_problems(judgement.report)
            )
            if getattr(item.config, "workerinput", {}).get(_SEND_SNAPSHOTS):
                news["packed"] = _pack(judgement)
        return news


def _overview(report: Report) -> str:
    pages = [process.totals["dirty_pages"] for process in report.processes]
    known = [int(count) for count in pages if count is not None]
    processes = counted(len(pages), "process", "processes")
    return f"{counted(sum(known), 'dirty page')} in {processes}" if known == pages else processes


def _pack(judgement: Judgement) -> dict[str, Any]:
    """A report is a pure function of its snapshot, but for the metrics that plugins add."""
    assert judgement.snapshot
    assert judgement.report
    with TemporaryDirectory() as folder:
        path = Path(folder, "worker.imgsnap")
        save_snapshot(judgement.snapshot, path)
        snapshot = base64.b64encode(path.read_bytes()).decode()
    totals = [[process.totals, process.unavailable] for process in judgement.report.processes]
    return {"snapshot": snapshot, "totals": totals}


def _unpack(packed: dict[str, Any], options: TargetOptions) -> Report:
    with TemporaryDirectory() as folder:
        path = Path(folder, "worker.imgsnap")
        path.write_bytes(base64.b64decode(packed["snapshot"]))
        report = measure(load_snapshot(path), options.against)
    report.source = options.label
    for process, totals in zip(report.processes, packed["totals"], strict=True):
        process.totals, process.unavailable = totals
    return report
