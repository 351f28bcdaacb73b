"""Judging targets by threshold files."""

from __future__ import annotations

import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import compress
from pathlib import Path
from typing import TYPE_CHECKING

from pytest_imgdiag.budgets.judging.accounting import Account
from pytest_imgdiag.budgets.reading.load import load_thresholds
from pytest_imgdiag.budgets.rules import Rule
from pytest_imgdiag.budgets.verdict import Outcome, Verdict
from pytest_imgdiag.errors import BadFileError, ImgdiagError, UsageError
from pytest_imgdiag.metrics.report import Report
from pytest_imgdiag.reports.formats import render
from pytest_imgdiag.reports.verdicts import TO_ACCEPT
from pytest_imgdiag.snapshot.model import Snapshot
from pytest_imgdiag.text import printable
from pytest_imgdiag.workflows.accept_command import accept_command, can_be_accepted
from pytest_imgdiag.workflows.attachment import Attachment
from pytest_imgdiag.workflows.checking import MAX_CULPRITS, check_and_account
from pytest_imgdiag.workflows.flags import STEP_SUMMARY
from pytest_imgdiag.workflows.targets import TargetOptions, short_labels

if TYPE_CHECKING:
    from pytest_imgdiag.history.folder import History


@dataclass
class TargetResult:
    """One target's verdicts, in the order of the rules."""

    verdicts: list[Verdict]
    snapshot: Snapshot | None = None
    report: Report | None = None
    # Why the target could not be judged at all. Every verdict is then an error.
    error: ImgdiagError | None = None
    account: Account | None = None


class Gate:
    """Threshold files, validated before any process is touched, and the baseline that they use."""

    def __init__(
        self,
        paths: Sequence[Path],
        target: TargetOptions,
        root: Path,
        baseline: str | None = None,
        history: Path | None = None,
        *,
        any_metric: bool = False,
        detail: bool = False,
        plugins: Sequence[str] = (),
    ) -> None:
        p = target.flag_prefix
        if baseline is not None and history is None:
            raise UsageError(f"{p}baseline needs {p}history, the folder of recorded releases")
        extra_metrics = None if any_metric else target.hooks.extra_metrics
        self.thresholds = load_thresholds(*paths, extra_metrics=extra_metrics)
        # What stands for each file in ids.
        self.file_labels = _file_labels([file.path for file in self.thresholds.files], root)
        self._baseline, self._history = baseline, history
        self._paths, self._plugins = paths, plugins
        self._max_culprits = None if detail else MAX_CULPRITS
        if target.is_given:
            target.validate()

    @cached_property
    def history(self) -> History | None:
        if self._history is None:
            return None
        from pytest_imgdiag.history.folder import load_history  # Local, since few gates have one.

        return load_history(self._history)

    def judge(
        self,
        label: str,
        attachment: Attachment | None,
        *,
        is_tested: bool = False,
        lasting_folder: Callable[[], Path] | None = None,
    ) -> TargetResult:
        """Capture a target once and judge every rule. What cannot be measured is not raised.

        Each process must meet a rule, unless a test has measured the target. For processes that
        end with the run, ``lasting_folder`` makes a folder in which a failure keeps their snapshot.
        """
        snapshot = report = None
        target = attachment.options if attachment else None
        try:
            baseline = None
            if self._baseline is not None and self.history is not None:
                baseline = self.history.baseline(self._baseline)
            if attachment:
                attachment.options = attachment.options.aged(self.thresholds.min_age)
                snapshot = attachment.capture()
                report = attachment.report(snapshot)
            verdicts, judgements, account = check_and_account(
                report, self.thresholds, baseline, self._max_culprits, may_leave_unjudged=is_tested
            )
        except ImgdiagError as error:
            return replace(self.fail(label, error), snapshot=snapshot, report=report)
        offered = [] if account.error else can_be_accepted(judgements, self.thresholds, report)
        if any(offered):
            if lasting_folder and target and snapshot and not target.snapshots:
                target = _saved(snapshot, lasting_folder() / "target.imgsnap", target)
            command = printable(accept_command(self._paths, target, self._plugins))
            for verdict in compress(verdicts, offered):
                verdict.remedy = command
                verdict.details += f"\n{TO_ACCEPT}{command}"
        return TargetResult(self._labelled(verdicts, label), snapshot, report, account=account)

    def fail(self, label: str, error: ImgdiagError) -> TargetResult:
        """The result of a target that could not be measured."""
        verdicts = [_not_measured(rule, error) for rule in self.thresholds.rules]
        return TargetResult(self._labelled(verdicts, label), error=error)

    def _labelled(self, verdicts: Sequence[Verdict], label: str) -> list[Verdict]:
        labels = {str(path): text for path, text in self.file_labels.items()}
        return [replace(verdict, file=labels[verdict.file], target=label) for verdict in verdicts]

    def judge_all(self, target: TargetOptions) -> list[TargetResult]:
        """Judge each source in turn. One that fails does not stop the others."""
        if not target.is_given:
            if self.thresholds.needs_process:
                raise UsageError(
                    "the budgets need a target; give --pid, --name, --children-of, --all "
                    "or --snapshot"
                )
            return [self.judge("", None)]
        results = []
        for label, source in target.by_source().items():
            with Attachment(source) as attachment:
                attachment.reads_zygote_spaces = self.thresholds.needs_zygote_spaces
                attachment.reads_other_spaces = False
                results.append(self.judge(label, attachment))
        return results


def append_step_summary(reports: Sequence[Report], verdicts: Sequence[Verdict]) -> None:
    """Under GitHub Actions, add the Markdown summary to the job's page."""
    if path := os.environ.get(STEP_SUMMARY):
        summary = render("markdown", reports, verdicts)
        try:
            with open(path, "a", encoding="utf-8", errors="backslashreplace") as stream:
                stream.write(f"\n{summary}\n")
        except OSError as error:
            raise BadFileError(f"cannot write {path} ({STEP_SUMMARY}): {error.strerror}") from error


def _saved(snapshot: Snapshot, path: Path, target: TargetOptions) -> TargetOptions:
    """Save a snapshot, and return the options that select the same processes from it."""
    from pytest_imgdiag.snapshot.file import save_snapshot  # Local, since few gates save one.

    save_snapshot(snapshot, path)
    return replace(target, snapshots=(path,), adb=False, serials=(), su=None, timeout=None)


def _file_labels(paths: Sequence[Path], root: Path) -> dict[Path, str]:
    labels = short_labels(paths)
    for path in paths:
        if (absolute := Path(os.path.abspath(path))).is_relative_to(root):
            labels[path] = absolute.relative_to(root).as_posix()
    if len(set(labels.values())) < len(labels):
        labels = short_labels(paths)
    return {path: printable(label) for path, label in labels.items()}


def _not_measured(rule: Rule, error: ImgdiagError) -> Verdict:
    first, *others = map(printable, str(error).split("\n"))
    return Verdict(
        rule_id=rule.id,
        file=str(rule.file),
        location=rule.location,
        target="",
        subject=rule.subject,
        limit=rule.limit,
        outcome=Outcome.ERROR,
        headline=f"{printable(rule.id)}: could not measure: {first}",
        details="\n".join(others),
        reason=rule.reason,
    )
