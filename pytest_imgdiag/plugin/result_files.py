"""What a run leaves on disk: reports, the step summary, a history's run, tightened limits."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from pytest_imgdiag.budgets.verdict import Verdict
from pytest_imgdiag.errors import ImgdiagError, MeasurementError
from pytest_imgdiag.files import write_file
from pytest_imgdiag.history.folder import load_history
from pytest_imgdiag.metrics.report import Report
from pytest_imgdiag.plugin.state import PluginState
from pytest_imgdiag.plugin.worker_results import WorkerResults
from pytest_imgdiag.reports.formats import render
from pytest_imgdiag.workflows.gate import append_step_summary
from pytest_imgdiag.workflows.locked_thresholds import locked_thresholds

STOPPED = "pytest stopped early"


class ResultFiles:
    """Writes a run's files. One that fails is added to ``problems``, and does not stop the others.

    ``elsewhere`` are the targets that other shards measure. ``why_partial`` names a test that did
    not run, if that may have left the target cleaner than usual.
    """

    def __init__(
        self,
        run: PluginState,
        gathered: WorkerResults,
        elsewhere: Sequence[str],
        why_partial: str | None,
    ) -> None:
        self._run, self._gathered, self._elsewhere = run, gathered, elsewhere
        self._why_partial = why_partial
        self.notes: list[str] = []
        self.problems: list[str] = []

    def write(self, verdicts: list[Verdict], *, is_orderly: bool, may_capture: bool) -> None:
        """Write the reports. After an orderly end, also update the history and threshold files."""
        run = self._run
        with self._noting_errors():
            reports = self._gathered.reports()
            if run.rules or verdicts:
                with self._noting_errors():
                    append_step_summary(reports, verdicts)
            if not run.needs_reports(has_step_summary=False):
                return
            if not run.rules:
                if run.fixture_targets:
                    self._require_all(reports, "no report was written")
                elif may_capture:
                    reports = [attachment.report() for attachment in run.attachments.values()]
                else:
                    return
            self._write_all(reports, verdicts, is_orderly)

    def _write_all(self, reports: list[Report], verdicts: list[Verdict], is_orderly: bool) -> None:
        settings = self._run.settings
        if not is_orderly and (settings.record or settings.update):
            self.notes.append(f"{STOPPED}, so nothing was recorded or tightened")
        if is_orderly and settings.record:
            with self._noting_errors():
                self._record(reports, verdicts)
        if is_orderly and settings.update:
            with self._noting_errors():
                self._update(reports)
        for output_format, path in settings.outputs.items():
            with self._noting_errors():
                self._write_report(output_format, path, reports, verdicts)

    @contextmanager
    def _noting_errors(self) -> Iterator[None]:
        try:
            yield
        except ImgdiagError as error:
            self.problems.append(str(error))

    def _record(self, reports: list[Report], verdicts: list[Verdict]) -> None:
        # Local, since few runs record.
        from pytest_imgdiag.workflows.recording import NO_BASELINE, record

        settings, gate = self._run.settings, self._run.gate
        assert settings.record
        assert settings.history
        self._require_all(reports, "nothing was recorded")
        thresholds = gate.thresholds if gate else None
        expected = self._gathered.expected_failures
        broken = [each for target in self._gathered.targets.values() for each in target.broken]
        failures = [
            v
            for v in (*verdicts, *broken)
            if not v.ok and (v.target, v.file, v.rule_id) not in expected
        ]
        paths = record(
            reports, settings.record, settings.history, thresholds=thresholds, failures=failures
        )
        self.notes += [f"recorded {path}" for path in paths]
        if failures:
            self.notes.append(NO_BASELINE)

    def _update(self, reports: list[Report]) -> None:
        from pytest_imgdiag.workflows.budgeting import tighten  # Local, since few runs update.

        self._require_all(reports, "no limit was changed")
        if self._elsewhere:
            raise MeasurementError("no limit was changed, since this shard lacks some targets")
        if self._why_partial:
            raise MeasurementError(
                f"no limit was changed, since {self._why_partial}. Only a run of all the tests "
                "shows what they write; after a partial run, use `imgdiag budgets tighten`"
            )
        with locked_thresholds(self._run.settings.thresholds) as current:
            changes = tighten(current, reports)
        self.notes += list(changes.lines()) or ["no limit to tighten"]

    def _write_report(
        self, output_format: str, path: Path, reports: list[Report], verdicts: list[Verdict]
    ) -> None:
        folder = self._run.settings.history
        history = load_history(folder) if folder and output_format == "html" else None
        write_file(path, render(output_format, reports, verdicts, history=history))
        self.notes.append(f"wrote {path}")

    def _require_all(self, reports: list[Report], consequence: str) -> None:
        if self._run.has_target and len(reports) < len(self._run.labels) - len(self._elsewhere):
            raise MeasurementError(f"{consequence}, since not every target was measured")
