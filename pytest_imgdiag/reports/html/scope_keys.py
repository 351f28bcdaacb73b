"""The names by which the page's address refers to processes.

They hold no pid, so that a link into one run's report shows the same process in the next run's.
"""

from operator import attrgetter
from urllib.parse import quote

from pytest_imgdiag.metrics.process_report import ProcessReport
from pytest_imgdiag.metrics.report import Report
from pytest_imgdiag.process_names import stable_name
from pytest_imgdiag.reports.request import RenderRequest
from pytest_imgdiag.reports.wording import labelled, numbered
from pytest_imgdiag.text import printable


def scope_keys(request: RenderRequest) -> dict[Report | ProcessReport, str]:
    """Return keys such as ``mail``, ``mail#2``, ``zygote/zygote64``, and ``*`` for a whole report.

    With several targets, each key starts with its target's label and a slash.
    """
    keys: dict[Report | ProcessReport, str] = {}
    for label, report in labelled(request.reports).items():
        target = f"{key_part(label)}/" if len(request.reports) > 1 else ""
        keys[report] = f"{target}*"
        for role, processes in (("", report.processes), ("zygote/", request.zygotes_of(report))):
            by_pid = sorted(processes, key=attrgetter("pid"))
            named = numbered((key_part(stable_name(process.name)), process) for process in by_pid)
            keys |= {process: f"{target}{role}{name}" for name, process in named.items()}
    return keys


def key_part(name: str) -> str:
    """Escape the characters that separate keys and their parts."""
    return quote(printable(name), safe=":")
