"""The end of a run, in the process that the user started: what it judged, and its status."""

import os
import sys
from collections.abc import Generator
from dataclasses import replace
from typing import Any

import pytest

from pytest_imgdiag.budgets.verdict import Outcome, Verdict
from pytest_imgdiag.plugin import summary
from pytest_imgdiag.plugin.collection import Plan
from pytest_imgdiag.plugin.further_cases import report_as_a_case
from pytest_imgdiag.plugin.result_files import STOPPED, ResultFiles
from pytest_imgdiag.plugin.state import PluginState
from pytest_imgdiag.plugin.worker_results import WorkerResults
from pytest_imgdiag.text import counted, printable
from pytest_imgdiag.workflows.flags import STEP_SUMMARY
from pytest_imgdiag.workflows.termination import Terminated

_GREEN = (pytest.ExitCode.OK, pytest.ExitCode.NO_TESTS_COLLECTED)
_COMPLETED = (*_GREEN, pytest.ExitCode.TESTS_FAILED)
_PASSED_OVER = "the rule was selected, but pytest never ran its test"


class Results:
    """Keeps pytest from passing a run in which a rule failed, or was left unjudged."""

    def __init__(self, run: PluginState, gathered: WorkerResults) -> None:
        self._run, self._gathered = run, gathered
        self.plan = Plan()
        self._notes: list[str] = []
        self._problems: list[str] = []
        # Ctrl-C, pytest.exit, or what pytest raises for --stepwise and for errors in collection.
        self._interruption: type[BaseException] | None = None

    @pytest.hookimpl
    def pytest_report_header(self) -> str:
        run = self._run
        files = ", ".join(run.gate.file_labels.values()) if run.gate else "no threshold file"
        targets = ", ".join(run.labels) or "no target"
        return printable(f"imgdiag: {targets}; {counted(len(run.rules), 'rule')} from {files}")

    @pytest.hookimpl
    def pytest_keyboard_interrupt(self, excinfo: pytest.ExceptionInfo[BaseException]) -> None:
        self._interruption = excinfo.type

    # Outermost, so that the files precede the summary, and an error is the last thing printed.
    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_sessionfinish(self, session: pytest.Session) -> Generator[None]:
        was_told_to_stop = bool(session.shouldfail or session.shouldstop)
        has_stopped = was_told_to_stop or bool(self._interruption)
        is_cut_short = has_stopped and bool(self.plan.label_by_id.keys() - self._gathered.reached)
        for verdict in self._gathered.further_verdicts():
            report_as_a_case(session, verdict, with_target=len(self._run.labels) > 1)
            if not verdict.ok and session.exitstatus in _GREEN:
                session.exitstatus = pytest.ExitCode.TESTS_FAILED
        if session.exitstatus in _GREEN and self._has_unexpected_failure():
            # As after pytest.exit(returncode=0), or where a plugin has replaced the item's call.
            session.exitstatus = pytest.ExitCode.TESTS_FAILED
            self._notes.append("a rule is over budget, so the run fails")
        was_green = session.exitstatus in _GREEN
        if was_green:
            self._problems += self._left_unjudged(is_cut_short)
        has_summary = bool(os.environ.get(STEP_SUMMARY))
        needs_reports = self._run.needs_reports(has_summary) or (
            has_summary and self._gathered.verdicts_on_tests()
        )
        is_idle = self._elsewhere() == self._run.labels
        is_orderly = (session.exitstatus in _COMPLETED or was_told_to_stop) and not self._problems
        if needs_reports and not is_idle and (is_orderly or self._interruption):
            self._write_files(session.config, is_orderly, is_cut_short)
        self._refuse_a_pass(session)
        yield
        # Plugins such as pytest-testmon turn a status into 0 here, knowing nothing of the rules.
        if session.exitstatus in _GREEN and not was_green:
            self._problems += self._left_unjudged(is_cut_short)
        self._refuse_a_pass(session)
        for problem in self._problems:
            print(f"ERROR: imgdiag: {printable(problem)}", file=sys.stderr)

    @pytest.hookimpl
    def pytest_terminal_summary(self, terminalreporter: Any, config: pytest.Config) -> None:
        rule_count, verbose = len(self._run.rules), config.getoption("verbose") > 0
        lines: list[str] = []
        if rule_count:
            for label, target in self._gathered.targets.items():
                lines += summary.target_lines(label, target, rule_count, verbose)
        if elsewhere := self._elsewhere():
            lines.append(printable(f"left to other shards: {', '.join(elsewhere) or 'the rules'}"))
        remarks = [*(f"note: {note}" for note in self.plan.notes), *self._gathered.remarks]
        lines += summary.listed(list(map(printable, remarks)), verbose)
        if lines := [*lines, *map(printable, self._notes)]:
            terminalreporter.section("imgdiag")
            terminalreporter.line("\n".join(lines))
        # pytest's short summary comes next, and in CI it would print each failure whole again.
        failures = terminalreporter.stats.get("failed", [])
        summary.shorten_failures(failures, self._gathered.verdicts())

    def _refuse_a_pass(self, session: pytest.Session) -> None:
        if self._problems and session.exitstatus in _GREEN:
            session.exitstatus = pytest.ExitCode.USAGE_ERROR

    def _has_unexpected_failure(self) -> bool:
        return any(
            verdict.outcome is Outcome.FAILED
            and (label, *key) not in self._gathered.expected_failures
            for label, target in self._gathered.targets.items()
            for key, verdict in target.verdicts.items()
        )

    def _selected_verdicts(self, label: str) -> list[Verdict]:
        """Return a verdict for each rule that was meant to run. One that did not gets an error."""
        target, errors = self._gathered.targets[label], self._run.unreached(label, _PASSED_OVER)
        verdicts = []
        for position in self.plan.selected_rules.get(label, ()):
            error = errors[position]
            if verdict := target.verdicts.get((error.file, error.rule_id)):
                verdicts.append(verdict)
            # Shards that draw their tests from a queue deselect nothing.
            elif position not in target.skipped_rules and not self._run.settings.shard:
                verdicts.append(error)
        return verdicts

    def _elsewhere(self) -> list[str]:
        """The targets that this shard did not measure, since others have their items."""
        deselected = self.plan.deselected if self._run.settings.shard else []
        return [label for label in self._gathered.unmeasured() if label in deselected]

    def _left_unjudged(self, is_cut_short: bool) -> list[str]:
        """List what keeps a run from passing although no item failed."""
        run = self._run
        problems = list(self.plan.problems)
        unmeasured = [
            label for label in self._gathered.unmeasured() if label not in self._elsewhere()
        ]
        if unmeasured and (run.rules or run.settings.asks_for_a_gate):
            problems.append(self._nothing_measured(unmeasured))
        elif is_cut_short and len(self._gathered.verdicts()) < len(run.rules) * len(run.labels):
            problems.append(f"{STOPPED}, so not every rule was judged")
        else:
            verdicts = (each for label in run.labels for each in self._selected_verdicts(label))
            errors = [verdict for verdict in verdicts if verdict.outcome is Outcome.ERROR]
            if errors:
                problems.append(
                    f"{counted(len(errors), 'rule')} not judged, as {errors[0].headline}; "
                    "to leave a rule out, deselect or skip it"
                )
        return problems

    def _nothing_measured(self, labels: list[str]) -> str:
        where = f" on {', '.join(labels)}" if len(self._run.labels) > 1 else ""
        if self._run.rules:
            return (
                f"nothing was measured{where}: every rule was deselected or skipped; "
                "if other runs hold them, give --imgdiag-shard"
            )
        return (
            f"nothing was measured{where}: there is no rule, and no test measures the target; "
            "add a file to thresholds/, or give --imgdiag-thresholds"
        )

    def _verdicts(self, is_cut_short: bool) -> list[Verdict]:
        """Return the rules' verdicts, with errors for those missing if the run would look green."""
        verdicts = self._gathered.verdicts()
        if not all(verdict.ok for verdict in verdicts):
            return verdicts
        labels = [label for label in self._run.labels if label not in self._elsewhere()]
        if not is_cut_short:
            return [verdict for label in labels for verdict in self._noted_verdicts(label)]
        return [
            self._gathered.targets[label].verdicts.get((error.file, error.rule_id), error)
            for label in labels
            for error in self._run.unreached(label, STOPPED)
        ]

    def _noted_verdicts(self, label: str) -> list[Verdict]:
        """Return the verdicts of the selected rules, with a note that counts the other rules."""
        verdicts, total = self._selected_verdicts(label), len(self._run.rules)
        if not verdicts and label in self._gathered.unmeasured():
            return self._run.unreached(label, "every rule was deselected or skipped")
        if 0 < len(verdicts) < total:
            left_out = total - len(verdicts)
            note = f"not judged, since deselected or skipped: {left_out} of {total} rules"
            verdicts[0] = replace(verdicts[0], notes=[*verdicts[0].notes, note])
        return verdicts

    def _why_partial(self, config: pytest.Config) -> str | None:
        """Say why the target may have written less than it does in a run of all the tests."""
        if self._run.settings.target.snapshots:
            # No test can change a recording.
            return None
        if self.plan.uncollected:
            return self.plan.uncollected
        finished = self._gathered.passed - self._gathered.unfinished
        is_distributed = config.pluginmanager.has_plugin("dsession")
        for test in self.plan.test_ids:
            if test not in finished:
                return f"{test} did not run to its end"
            if is_distributed and test not in self.plan.label_by_id:
                return f"xdist may have run {test} on another worker, or after the rules"
        return None

    def _write_files(self, config: pytest.Config, is_orderly: bool, is_cut_short: bool) -> None:
        files = ResultFiles(self._run, self._gathered, self._elsewhere(), self._why_partial(config))
        # Whoever pressed Ctrl-C or cancelled the job does not want to wait for a capture.
        may_capture = self._interruption not in (KeyboardInterrupt, Terminated)
        verdicts = [
            *self._verdicts(is_cut_short),
            *self._gathered.further_verdicts(),
            *self._gathered.verdicts_on_tests(),
        ]
        files.write(verdicts, is_orderly=is_orderly, may_capture=may_capture)
        self._notes += files.notes
        self._problems += files.problems
