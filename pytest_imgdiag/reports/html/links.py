"""The addresses that lead from a verdict into the page map. ``address.js`` reads them."""

from typing import NamedTuple
from urllib.parse import urlencode

from pytest_imgdiag.budgets.rules import ALL_PROCESSES
from pytest_imgdiag.budgets.verdict import Culprit, Outcome, Verdict
from pytest_imgdiag.grouping import grouped
from pytest_imgdiag.reports.failures.locating import together
from pytest_imgdiag.reports.html.scope_keys import scope_keys
from pytest_imgdiag.reports.request import RenderRequest
from pytest_imgdiag.reports.verdicts import report_of
from pytest_imgdiag.stored import Json
from pytest_imgdiag.text import printable

_MAX_PROCESSES = 8


class Anchor(NamedTuple):
    label: str
    address: str


class Offender(NamedTuple):
    """A process over its budget. Its own link marks the pages of all its culprits."""

    process: Anchor
    culprits: list[Anchor]


class Anchors:
    def __init__(self, request: RenderRequest) -> None:
        self._request = request
        self._keys = scope_keys(request)
        # For the page's data. An address has only the name.
        self.culprits: list[Json] = []

    def offenders(self, verdict: Verdict) -> list[Offender]:
        request, of_zygote = self._request, verdict.subject.of_zygote
        report = report_of(verdict, request.reports)
        over = [r for r in verdict.readings[:_MAX_PROCESSES] if r.outcome is not Outcome.PASSED]
        if report is None or not over:
            return []
        if verdict.subject.section == ALL_PROCESSES:
            key = self._keys[report if len(report.processes) > 1 else report.processes[0]]
            return [Offender(_anchor(over[0].label, process=key), [])]
        pids = {p.pid: p for p in (request.zygotes_of(report) if of_zygote else report.processes)}
        by_pid = grouped((culprit.pid, culprit) for culprit in verdict.culprits)
        offenders = []
        for reading in over:
            if reading.pid in pids:
                key = self._keys[pids[reading.pid]]
                own = by_pid.get(reading.pid, [])
                blamed = [culprit for culprit in own if not culprit.is_accepted]
                whole = (
                    self._marking(reading.label, key, together(verdict.rule_id, blamed))
                    if blamed
                    else _anchor(reading.label, process=key)
                )
                offenders.append(Offender(whole, [self._marking(c.name, key, c) for c in own]))
        return offenders

    def _marking(self, label: str, key: str, culprit: Culprit) -> Anchor:
        fields = list(map(printable, culprit.fields))
        self.culprits.append({**culprit._asdict(), "process": key, "fields": fields})
        return _anchor(label, process=key, mark="culprit", name=culprit.name)


def _anchor(label: str, **view: object) -> Anchor:
    return Anchor(label, f"#{urlencode(view)}")
