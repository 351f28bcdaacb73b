"""Links from verdicts and their culprits to the pages that they blame."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple
from urllib.parse import urlencode

from pytest_imgdiag.budgets.rules import ALL_PROCESSES
from pytest_imgdiag.budgets.verdict import Culprit, Outcome, Verdict
from pytest_imgdiag.grouping import grouped
from pytest_imgdiag.metrics.report import Report
from pytest_imgdiag.reports.failures.merging import (
    MergedCulprit,
    left_out,
    lists_of,
    merged,
    together,
)
from pytest_imgdiag.reports.html.scope_keys import scope_keys
from pytest_imgdiag.reports.request import RenderRequest
from pytest_imgdiag.reports.verdicts import report_of
from pytest_imgdiag.stored import Json
from pytest_imgdiag.text import counted, printable

_MAX_PROCESSES = 8


class Anchor(NamedTuple):
    label: str
    # Empty if the report does not have the process.
    address: str


class LinkedCulprits(NamedTuple):
    """One target's culprits, each with a link into each of its processes."""

    target: str
    culprits: list[tuple[MergedCulprit, list[Anchor]]]
    left_out: int


class Anchors:
    def __init__(self, request: RenderRequest) -> None:
        self._request = request
        self._keys = scope_keys(request)
        self._keys_by_pid = {
            (report, process.pid): self._keys[process]
            for report in request.reports
            for process in (*report.processes, *request.zygotes_of(report))
        }
        # What an address marks, by the key of its process and its name.
        self._marks: dict[tuple[str, str], Culprit] = {}

    def marks(self) -> list[Json]:
        """Return, for the page's data, the places behind each link that has been made."""
        return [
            {
                "process": key,
                "name": name,
                "pages": culprit.pages,
                "addresses": culprit.addresses,
                "fields": list(map(printable, culprit.fields)),
            }
            for (key, name), culprit in self._marks.items()
        ]

    def culprits(self, verdicts: Sequence[Verdict]) -> Iterator[LinkedCulprits]:
        for target, own in grouped((verdict.target, verdict) for verdict in verdicts).items():
            if lists := lists_of(own):
                report = report_of(own[0], self._request.reports)
                linked = [(each, self._of_processes(report, each)) for each in merged(lists)]
                yield LinkedCulprits(target, linked, left_out(lists))

    def offenders(self, verdict: Verdict) -> Iterator[Anchor]:
        """Link to each process that is over the limit, with all that the rule blames there."""
        report = report_of(verdict, self._request.reports)
        over = [r for r in verdict.readings[:_MAX_PROCESSES] if r.outcome is not Outcome.PASSED]
        if report is None or not over:
            return
        if verdict.subject.section == ALL_PROCESSES:
            key = self._keys[report if len(report.processes) > 1 else report.processes[0]]
            yield _anchor(f"Show {over[0].label}", process=key)
            return
        by_pid = grouped((culprit.pid, culprit) for culprit in verdict.culprits)
        for reading in over:
            if reading.pid is None or (report, reading.pid) not in self._keys_by_pid:
                continue
            label, own = f"Show {reading.label}", by_pid.get(reading.pid, [])
            if blamed := [culprit for culprit in own if not culprit.is_accepted]:
                yield self._marking(label, report, together(printable(verdict.rule_id), blamed))
            else:
                yield _anchor(label, process=self._keys_by_pid[report, reading.pid])
            yield from (self._marking(c.name, report, c) for c in own if c.is_accepted)

    def _of_processes(self, report: Report | None, culprit: MergedCulprit) -> list[Anchor]:
        return [
            self._marking(f"{counted(each.page_count, 'page')} in {each.process}", report, each)
            for each in culprit.by_process
        ]

    def _marking(self, label: str, report: Report | None, culprit: Culprit) -> Anchor:
        if report is None or (key := self._keys_by_pid.get((report, culprit.pid))) is None:
            return Anchor(label, "")
        # One object can be blamed for several causes, and two files can have a rule of one id.
        known = self._marks.get((key, culprit.name), culprit)
        self._marks[key, culprit.name] = together(culprit.name, [known, culprit])
        return _anchor(label, process=key, mark="culprit", name=culprit.name)


def _anchor(label: str, **view: object) -> Anchor:
    return Anchor(label, f"#{urlencode(view)}")
