"""Variations of a real report."""

from dataclasses import replace
from pathlib import Path

import pytest_imgdiag
from tests.reports.builders import varied

DEMO = Path(pytest_imgdiag.__file__).parent / "demo/demo.imgsnap"
SHIPPED = Path(__file__).parents[2] / "thresholds"


def with_process(report, **changes):
    return replace(report, processes=[varied(p, **changes) for p in report.processes])


def with_totals(report, **totals):
    unavailable = {metric: "no frame numbers" for metric, n in totals.items() if n is None}
    (process,) = report.processes
    # As in a stored report, the totals are all that is known of swap.
    return with_process(
        report, totals=process.totals | totals, unavailable=unavailable, maybe_private_pages=None
    )


def with_image(report, **changes):
    return replace(report, images={key: replace(i, **changes) for key, i in report.images.items()})


def with_names(report, *names):
    """The only process, once under each name."""
    (process,) = report.processes
    processes = [replace(process, pid=pid, name=name) for pid, name in enumerate(names, 1)]
    return replace(report, processes=processes)


def with_zygotes(report, **pages_by_name):
    """A zygote of each name, with a copy of the only process as its child."""
    (process,), (zygote,) = report.processes, report.zygotes
    zygotes = [
        replace(zygote, pid=pid, name=name, totals=zygote.totals | {"differing_pages": pages})
        for pid, (name, pages) in enumerate(pages_by_name.items(), 1)
    ]
    children = [replace(process, pid=10 + each.pid, zygote_pid=each.pid) for each in zygotes]
    return replace(report, processes=children, measure_zygotes=lambda: zygotes)


def outcomes(verdicts):
    return {rule_id: verdict.outcome for rule_id, verdict in verdicts.items()}
