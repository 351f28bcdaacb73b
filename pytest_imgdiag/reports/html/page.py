"""Fills the page's template. Verdicts and charts are markup, so they show without scripts."""

from importlib.resources import files
from typing import NamedTuple

import jinja2

from pytest_imgdiag.budgets.verdict import Outcome, Verdict
from pytest_imgdiag.reports import verdicts, wording
from pytest_imgdiag.reports.html import charts
from pytest_imgdiag.reports.html.charts import charted
from pytest_imgdiag.reports.html.data import page_data
from pytest_imgdiag.reports.request import RenderRequest
from pytest_imgdiag.text import printable

_MAX_OFFENDERS = 8


class _Offender(NamedTuple):
    """Where in the page's data a process over its budget is."""

    target: int
    among: str
    pid: int
    label: str


def render(request: RenderRequest) -> str:
    judged = verdicts.gravest_first(request.verdicts)
    findings = list(filter(verdicts.needs_attention, judged))
    quiet = judged[len(findings) :]
    if any(verdict.subject.of_zygote and verdict.readings for verdict in findings):
        request = request._replace(zygotes=True)
    reports = wording.labelled(request.reports)
    series = charted(request.history, request.reports, judged) if request.history else []
    return _template().render(
        targets={label: wording.describe_target(report) for label, report in reports.items()},
        problems=[
            *wording.describe_all_problems(request.reports),
            *verdicts.doubts(judged),
            *verdicts.notes(judged),
        ],
        overall=judged and verdicts.overall(judged),
        outcome=judged and judged[0].outcome,
        tally=verdicts.tally(judged),
        with_target=verdicts.spans_targets(judged),
        findings=[(verdict, _offenders(verdict, request)) for verdict in findings],
        quiet=quiet,
        quiet_tally=verdicts.tally(quiet),
        charts=[charts.chart(figure, points) for figure, points in series],
        left=charts.LEFT,
        right=charts.RIGHT,
        bottom=charts.BOTTOM,
        data=page_data(request),
    )


def _template() -> jinja2.Template:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__, "."),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        # Markup, a subclass of str, is the page's own and keeps its line breaks.
        finalize=lambda value: printable(value) if type(value) is str else value,
    )
    environment.globals["asset"] = lambda name: (files(__package__) / name).read_text("utf-8")
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
    return environment.get_template("report.html.j2")


def _offenders(verdict: Verdict, request: RenderRequest) -> list[_Offender]:
    report = verdicts.report_of(verdict, request.reports)
    if report is None:
        return []
    of_zygote = verdict.subject.of_zygote
    among = "zygotes" if of_zygote else "processes"
    pids = {each.pid for each in (request.zygotes_of(report) if of_zygote else report.processes)}
    return [
        _Offender(request.reports.index(report), among, reading.pid, reading.label)
        for reading in verdict.readings[:_MAX_OFFENDERS]
        if reading.pid in pids and reading.outcome is not Outcome.PASSED
    ]
