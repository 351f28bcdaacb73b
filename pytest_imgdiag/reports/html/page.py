"""Fills the page's template. Verdicts and charts are markup, so they show without scripts."""

from importlib.resources import files

import jinja2

from pytest_imgdiag.budgets.verdict import Outcome
from pytest_imgdiag.reports import verdicts, wording
from pytest_imgdiag.reports.html import charts
from pytest_imgdiag.reports.html.charted import Trends, charted
from pytest_imgdiag.reports.html.data import page_data
from pytest_imgdiag.reports.html.headroom import usage_tables
from pytest_imgdiag.reports.html.links import Anchors
from pytest_imgdiag.reports.request import RenderRequest
from pytest_imgdiag.text import printable


def render(request: RenderRequest) -> str:
    judged = verdicts.gravest_first(request.verdicts)
    if any(verdict.subject.of_zygote and verdict.process_count for verdict in judged):
        request = request._replace(zygotes=True)
    reports, anchors = wording.labelled(request.reports), Anchors(request)
    culprits = list(anchors.culprits(judged))
    alerts = [(each, list(anchors.offenders(each.verdict))) for each in verdicts.alerts(judged)]
    start = next((offenders[0].address for _, offenders in alerts if offenders), "")
    # First, since seeking candidates can add warnings.
    data = {**page_data(request), "culprits": anchors.marks(), "start": start}
    trends = charted(request.history, request.reports, judged) if request.history else Trends()
    return _template().render(
        targets={label: wording.describe_target(report) for label, report in reports.items()},
        problems=[
            *wording.describe_all_problems(request.reports),
            *verdicts.warnings(judged),
            *verdicts.notes(judged),
        ],
        overall=judged and verdicts.overall(judged),
        outcome=alerts[0][0].verdict.outcome if alerts else judged and judged[0].outcome,
        tally=verdicts.tally(judged),
        with_target=verdicts.spans_targets(judged),
        alerts=alerts,
        culprits=culprits,
        remedies=[verdicts.TO_ACCEPT + command for command in verdicts.remedies(judged)],
        usage_tables=usage_tables(judged),
        skipped=[verdict for verdict in judged if verdict.outcome is Outcome.SKIPPED],
        charts=[charts.chart(figure, points) for figure, points in trends.charts],
        uncharted=trends.uncharted,
        left_out=trends.left_out,
        left=charts.LEFT,
        right=charts.RIGHT,
        bottom=charts.BOTTOM,
        data=data,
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
