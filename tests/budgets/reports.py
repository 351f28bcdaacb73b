"""Variations of a real report."""

from dataclasses import replace
from pathlib import Path

import pytest_imgdiag

DEMO = Path(pytest_imgdiag.__file__).parent / "demo/demo.imgsnap"
SHIPPED = Path(__file__).parents[2] / "thresholds"


def with_process(report, **changes):
    return replace(report, processes=[replace(p, **changes) for p in report.processes])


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


def outcomes(verdicts):
    return {rule_id: verdict.outcome for rule_id, verdict in verdicts.items()}
