"""Gathers each target's results from the test reports, which is how they leave an xdist worker."""

from __future__ import annotations

import json
import os
from collections.abc import Generator
from dataclasses import dataclass, field, replace
from typing import Any

import pytest

from pytest_imgdiag.budgets.judging.accounting import unjudged_note
from pytest_imgdiag.budgets.verdict import Outcome, Verdict
from pytest_imgdiag.metrics.report import Report
from pytest_imgdiag.plugin.failed_tests import verdicts_of
from pytest_imgdiag.plugin.fixtures import DEX_FIXTURE, REMARKS, TARGET_FIXTURE
from pytest_imgdiag.plugin.options import WANTS_STEP_SUMMARY
from pytest_imgdiag.plugin.packed_report import pack_report, unpack_report
from pytest_imgdiag.plugin.rules import RuleItem, label_of
from pytest_imgdiag.plugin.state import PluginState
from pytest_imgdiag.reports.wording import describe_problems
from pytest_imgdiag.text import counted
from pytest_imgdiag.workflows.flags import STEP_SUMMARY
from pytest_imgdiag.workflows.gate import TargetResult

_ATTRIBUTE = "imgdiag_news"


@dataclass
class TargetOutcome:
    """What the run has learnt about one target."""

    # By file and rule id, so that a rerun replaces its earlier result.
    verdicts: dict[tuple[str, str], Verdict] = field(default_factory=dict)
    # The verdicts that belong to no rule, such as that on a process which no rule judged.
    further: list[Verdict] = field(default_factory=list)
    # The verdicts that keep a recorded run out of baselines, even if their items did not run.
    broken: list[Verdict] = field(default_factory=list)
    # The positions of the rules whose items were skipped before they could be judged.
    skipped_rules: set[int] = field(default_factory=set)
    measured_by_a_test: bool = False
    overview: str = ""
    warnings: list[str] = field(default_factory=list)
    # What was absent or skipped.
    notes: list[str] = field(default_factory=list)
    # What ``pack_report`` made of a worker's measurement.
    packed: dict[str, Any] | None = None


class WorkerResults:
    """The process that runs an item attaches news to its report, and every process reads them.

    News are new values for a ``TargetOutcome``'s fields, or a verdict, a skipped rule and remarks.
    """

    def __init__(self, run: PluginState, is_worker: bool) -> None:
        self._run, self._is_worker = run, is_worker
        self._announced: set[str] = set()
        self._pid = os.getpid()
        # The items of which something has been reported.
        self.reached: set[str] = set()
        # The items that ran to their end and passed, and those of which some part did not.
        self.passed: set[str] = set()
        self.unfinished: set[str] = set()
        # The target, file and id of each rule that pytest was told to expect to fail.
        self.expected_failures: set[tuple[str, str, str]] = set()
        self._latest_rules: dict[str, tuple[str, str, str]] = {}
        # Those of the tests' markers and blocks, each once.
        self.remarks: dict[str, None] = {}
        # The verdicts on the failed tests that measure memory, by the test's id.
        self._failed_tests: dict[str, list[Verdict]] = {}
        self.targets = {label: TargetOutcome() for label in run.labels}

    # Ahead of the fixtures' own teardown, which ends the processes.
    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_teardown(self, item: pytest.Item) -> None:
        """Capture a fixture's target after its last test, if no rule is going to capture it."""
        run, label = self._run, label_of(self._run, item)
        is_last = label in run.fixture_targets and run.last_ids.get(label) == item.nodeid
        if label and is_last and not run.rules and run.needs_reports(False) and label in run.tested:
            assert isinstance(item, pytest.Function)
            run.measure(label, item)

    # Outermost, to see the outcome after xfail and unittest's own results have changed it.
    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtest_makereport(
        self, item: pytest.Item, call: pytest.CallInfo[None]
    ) -> Generator[None, pytest.TestReport, pytest.TestReport]:
        report = yield
        label = label_of(self._run, item)
        if label is None and DEX_FIXTURE in getattr(item, "fixturenames", ()):
            label, news = self._run.labels[0], _failure_news(item, call, report, target="")
        elif label is not None:
            news = self._news(item, label, report) | _failure_news(item, call, report, label)
        else:
            return report
        if news:
            # As ASCII JSON, since execnet refuses the lone surrogates that a heap can hold.
            setattr(report, _ATTRIBUTE, json.dumps({"label": label, **news}))
        return report

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        self.reached.add(report.nodeid)
        if report.failed or report.skipped:
            self.unfinished.add(report.nodeid)
        elif report.passed and report.when == "call":
            self.passed.add(report.nodeid)
            # A test that passes when it is run again has not failed.
            self._failed_tests.pop(report.nodeid, None)
        if hasattr(report, "wasxfail") and report.nodeid in self._latest_rules:
            self.expected_failures.add(self._latest_rules[report.nodeid])
        if not hasattr(report, _ATTRIBUTE):
            return
        news = json.loads(getattr(report, _ATTRIBUTE))
        if not self._is_worker:
            # The news may hold a snapshot, which a plugin that logs reports would write to disk.
            delattr(report, _ATTRIBUTE)
        label = news.pop("label")
        target = self.targets[label]
        if news.get("measured_by_a_test"):
            self._run.tested.add(label)
        if "verdict" in news:
            verdict = Verdict.from_json(news.pop("verdict"))
            target.verdicts[verdict.file, verdict.rule_id] = verdict
            self._latest_rules[report.nodeid] = label, verdict.file, verdict.rule_id
        if "failure" in news:
            verdicts = list(map(Verdict.from_json, news.pop("failure")))
            self._failed_tests.setdefault(report.nodeid, verdicts)
        for key in news.keys() & {"further", "broken"}:
            news[key] = list(map(Verdict.from_json, news[key]))
        if "skipped_rule" in news:
            target.skipped_rules.add(news.pop("skipped_rule"))
        self.remarks.update(dict.fromkeys(news.pop("remarks", ())))
        self.targets[label] = replace(target, **news)

    def verdicts(self) -> list[Verdict]:
        return [verdict for target in self.targets.values() for verdict in target.verdicts.values()]

    def further_verdicts(self) -> list[Verdict]:
        return [verdict for target in self.targets.values() for verdict in target.further]

    def verdicts_on_tests(self) -> list[Verdict]:
        return [verdict for _, own in sorted(self._failed_tests.items()) for verdict in own]

    def reports(self) -> list[Report]:
        """The reports that the rules judged, in the order of the targets."""
        reports = []
        for label, target in self.targets.items():
            result = self._run.target_results.get(label)
            if result and result.report:
                reports.append(result.report)
            elif target.packed:
                reports.append(unpack_report(target.packed))
        return reports

    def unmeasured(self) -> list[str]:
        """The targets of which no test and no rule has said anything."""
        return [label for label, target in self.targets.items() if not self._is_measured(target)]

    def _is_measured(self, target: TargetOutcome) -> bool:
        outcomes = [verdict.outcome for verdict in target.verdicts.values()]
        if set(outcomes) == {Outcome.SKIPPED} and len(outcomes) == len(self._run.rules):
            # Every rule was asked, and each is optional.
            return True
        return target.measured_by_a_test or bool(set(outcomes) - {Outcome.SKIPPED, Outcome.ERROR})

    def _news(self, item: pytest.Item, label: str, report: pytest.TestReport) -> dict[str, Any]:
        news: dict[str, Any] = {}
        if isinstance(item, RuleItem):
            if report.when == "setup" and item.verdict:
                news["verdict"] = item.verdict.to_json()
            elif report.when == "setup" and report.failed:
                # As when another plugin's timeout ends the capture.
                errors = self._run.unreached(label, "the rule's set-up was cut short")
                news["verdict"] = errors[self._run.rules.index(item.rule)].to_json()
            elif report.when == "setup" and report.skipped:
                news["skipped_rule"] = self._run.rules.index(item.rule)
        elif report.when == "call" and not report.skipped:
            given = getattr(item, "funcargs", {}).get(TARGET_FIXTURE)
            if getattr(self._run.attachments.get(label, given), "has_captured", False):
                self._run.tested.add(label)
                news.update(measured_by_a_test=True, remarks=item.stash.get(REMARKS, []))
        result = self._run.target_results.get(label)
        if result and label not in self._announced:
            self._announced.add(label)
            news.update(self._announcement(item, label, result))
        return news

    def _announcement(self, item: pytest.Item, label: str, result: TargetResult) -> dict[str, Any]:
        further = result.verdicts[len(self._run.rules) :]
        news: dict[str, Any] = {"further": [verdict.to_json() for verdict in further]}
        if self._run.settings.record:
            news["broken"] = [verdict.to_json() for verdict in result.verdicts if not verdict.ok]
        if account := result.account:
            unjudged = account.unjudged_without(self._run.deselected_rules.get(label, ()))
            notes = [*account.notes, *unjudged_note(unjudged, "its rules were deselected")]
            news["notes"] = notes
        if result.report:
            news.update(
                overview=_overview(result.report), warnings=describe_problems(result.report)
            )
            worker = getattr(item.config, "workerinput", None)
            wants_summary = worker[WANTS_STEP_SUMMARY] if worker else os.environ.get(STEP_SUMMARY)
            # pytest-forked runs each item in a child, of which only the test reports remain.
            is_elsewhere = worker or os.getpid() != self._pid
            if is_elsewhere and self._run.needs_reports(bool(wants_summary)):
                assert result.snapshot
                options = self._run.opened[label].options
                news["packed"] = pack_report(result.snapshot, result.report, options)
        return news


def _failure_news(
    item: pytest.Item, call: pytest.CallInfo[None], report: pytest.TestReport, target: str
) -> dict[str, Any]:
    if not report.failed or isinstance(item, RuleItem):
        return {}
    return {"failure": [verdict.to_json() for verdict in verdicts_of(item, call, target)]}


def _overview(report: Report) -> str:
    """Count the processes and their dirty pages, in all three spaces if those were measured."""
    processes = counted(len(report.processes), "process", "processes")
    for metric in ("runtime_dirty_pages", "dirty_pages"):
        pages = [process.totals.get(metric) for process in report.processes]
        if None not in pages:
            noun = metric.replace("_", " ").removesuffix("s")
            return f"{counted(sum(int(count or 0) for count in pages), noun)} in {processes}"
    return processes
