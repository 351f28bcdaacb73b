"""One flat JSON object of numbers for a dashboard. Keys hold no pid, so that runs line up."""

import json
from collections import Counter
from collections.abc import Iterator

from pytest_imgdiag.budgets.verdict import Outcome
from pytest_imgdiag.metrics.device_wide import summed_totals
from pytest_imgdiag.metrics.names import Metrics
from pytest_imgdiag.metrics.process_report import ProcessReport
from pytest_imgdiag.metrics.report import Report
from pytest_imgdiag.reports.rankings import metrics_by_section
from pytest_imgdiag.reports.request import RenderRequest
from pytest_imgdiag.reports.wording import labelled, numbered
from pytest_imgdiag.text import printable


def render(request: RenderRequest) -> str:
    flat: Metrics = {}
    for label, report in labelled(request.reports).items():
        prefix = f"{label}." if len(request.reports) > 1 else ""
        for group, metrics in _groups(report, request):
            flat |= {printable(f"{prefix}{group}.{name}"): n for name, n in metrics.items()}
    if request.verdicts:
        counts = Counter(verdict.outcome for verdict in request.verdicts)
        flat |= {f"rules.{outcome}": counts[outcome] for outcome in Outcome}
    return json.dumps(flat, indent=2) + "\n"


def _groups(report: Report, request: RenderRequest) -> Iterator[tuple[str, Metrics]]:
    counts = {"count": len(report.processes), "gone": len(report.gone)}
    yield "all_processes", {**counts, **summed_totals(report)}
    for kind, processes in ("processes", report.processes), ("zygotes", request.zygotes_of(report)):
        for name, process in numbered((process.name, process) for process in processes).items():
            yield f"{kind}.{name}", process.totals
            if request.detail:
                yield from _details(f"{kind}.{name}", process)


def _details(prefix: str, process: ProcessReport) -> Iterator[tuple[str, Metrics]]:
    for section, items in metrics_by_section(process).items():
        if section != "totals":
            for name, metrics in items.items():
                yield f"{prefix}.{section}.{name}", metrics
