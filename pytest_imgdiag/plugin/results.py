"""The end of a run, in the process that the user started: files, summary and exit status."""

import sys
from collections.abc import Callable, Generator
from functools import partial
from pathlib import Path
from typing import Any

import pytest

from pytest_imgdiag.errors import ImgdiagError, MeasurementError
from pytest_imgdiag.files import write_file
from pytest_imgdiag.metrics.report import Report
from pytest_imgdiag.plugin.rules import label_of
from pytest_imgdiag.plugin.run import Run
from pytest_imgdiag.plugin.summary import summary_lines
from pytest_imgdiag.plugin.tally import Tally
from pytest_imgdiag.reports.formats import render
from pytest_imgdiag.text import counted, printable
from pytest_imgdiag.workflows.gate import append_step_summary

_GREEN = (pytest.ExitCode.OK, pytest.ExitCode.NO_TESTS_COLLECTED)
_COMPLETED = (*_GREEN, pytest.ExitCode.TESTS_FAILED)
# With any of these, pytest runs no test.
_LOOK_ONLY = ("collectonly", "setuponly", "setupplan", "showfixtures", "show_fixtures_per_test")


def runs_tests(config: pytest.Config) -> bool:
    return not any(config.getoption(option, False) for option in (*_LOOK_ONLY, "cacheshow"))


class Results:
    def __init__(self, run: Run, tally: Tally) -> None:
        self._run, self._tally = run, tally
        self._notes: list[str] = []
        self._problems: list[str] = []

    @pytest.hookimpl
    def pytest_report_header(self) -> str:
        run = self._run
        files = ", ".join(run.gate.file_labels.values()) if run.gate else "no threshold file"
        targets = ", ".join(run.attachments) or "no target"
        return printable(f"imgdiag: {targets}; {counted(len(run.rules), 'rule')} from {files}")

    @pytest.hookimpl(wrapper=True)
    def pytest_runtestloop(self, session: pytest.Session) -> Generator[None, object, object]:
        # An xdist controller has no items. It finds out at the end.
        if not session.config.pluginmanager.has_plugin("dsession") and not session.testsfailed:
            used = {label_of(self._run, item) for item in session.items}
            if unused := [label for label in self._run.labels if label not in used]:
                raise pytest.UsageError(f"imgdiag: {self._nothing_measured(unused)}")
        return (yield)

    # Outermost, so that the files precede the summary, and an error is the last thing printed.
    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_sessionfinish(self, session: pytest.Session) -> Generator[None]:
        if session.exitstatus in _GREEN and (unmeasured := self._tally.unmeasured()):
            self._problems.append(self._nothing_measured(unmeasured))
        elif session.exitstatus in _COMPLETED and self._run.needs_reports:
            self._attempt(self._write_results)
        if self._problems and session.exitstatus in _GREEN:
            session.exitstatus = pytest.ExitCode.USAGE_ERROR
        yield
        for problem in self._problems:
            print(f"ERROR: imgdiag: {printable(problem)}", file=sys.stderr)

    @pytest.hookimpl
    def pytest_terminal_summary(self, terminalreporter: Any, config: pytest.Config) -> None:
        rule_count, verbose = len(self._run.rules), config.getoption("verbose") > 0
        lines = [
            line
            for label, tally in self._tally.targets.items()
            for line in (summary_lines(label, tally, rule_count, verbose) if rule_count else ())
        ]
        if lines := [*lines, *map(printable, self._notes)]:
            terminalreporter.section("imgdiag")
            terminalreporter.line("\n".join(lines))

    def _nothing_measured(self, labels: list[str]) -> str:
        where = f" on {', '.join(labels)}" if len(self._run.labels) > 1 else ""
        if self._run.rules:
            return f"nothing was measured{where}: every rule was deselected or skipped"
        return (
            f"nothing was measured{where}: there is no rule, and no test measures the target; "
            "add a file to thresholds/, or give --imgdiag-thresholds"
        )

    def _attempt(self, step: Callable[[], object]) -> None:
        try:
            step()
        except ImgdiagError as error:
            self._problems.append(str(error))

    def _write_results(self) -> None:
        run, settings = self._run, self._run.settings
        if run.rules:
            reports = self._tally.reports()
            self._attempt(partial(append_step_summary, reports, self._tally.verdicts()))
        else:
            reports = [attachment.report() for attachment in run.attachments.values()]
        if settings.record:
            self._attempt(partial(self._record, reports))
        if settings.update:
            self._attempt(partial(self._update, reports))
        for output_format, path in settings.outputs.items():
            self._attempt(partial(self._write, output_format, path, reports))

    def _record(self, reports: list[Report]) -> None:
        from pytest_imgdiag.workflows.recording import record

        settings, gate = self._run.settings, self._run.gate
        assert settings.record
        assert settings.history
        self._require_all(reports, "nothing was recorded")
        thresholds = gate.thresholds if gate else None
        for path in record(reports, settings.record, settings.history, thresholds=thresholds):
            self._notes.append(f"recorded {path}")

    def _update(self, reports: list[Report]) -> None:
        from pytest_imgdiag.workflows.budgeting import tighten

        assert self._run.gate
        self._require_all(reports, "no limit was changed")
        adjustments = tighten(self._run.gate.thresholds, reports)
        self._notes += [str(adjustment) for adjustment in adjustments] or ["no limit to tighten"]

    def _write(self, output_format: str, path: Path, reports: list[Report]) -> None:
        history = None
        if output_format == "html" and self._run.settings.history:
            from pytest_imgdiag.budgets.history import load_history

            history = load_history(self._run.settings.history)
        write_file(path, render(output_format, reports, self._tally.verdicts(), history=history))
        self._notes.append(f"wrote {path}")

    def _require_all(self, reports: list[Report], consequence: str) -> None:
        if len(reports) < len(self._run.attachments):
            raise MeasurementError(f"{consequence}, since not every target was measured")
