"""Metrics as a report or a history stores them. One that a file lacks is unmeasured, never 0."""

from collections.abc import Container, Iterable

from pytest_imgdiag.metrics.names import PROCESS_METRICS, TOTAL_METRICS, Metrics
from pytest_imgdiag.stored import StoredReader

NOT_STORED = "the file was written by a release of pytest-imgdiag that did not measure it"

_read = StoredReader(range(1 - 2**63, 2**63))


def stored_metrics(values: object, expected: Iterable[str] = ()) -> Metrics:
    """Names that this release does not know are kept: plugins and later releases add some."""
    metrics: Metrics = _read.value(Metrics, values, "metrics")
    return dict.fromkeys(expected) | metrics


def stored_totals(values: object, expected: Iterable[str] = PROCESS_METRICS) -> Metrics:
    metrics = stored_metrics(values)
    if metrics.keys().isdisjoint(TOTAL_METRICS):
        # No release wrote such a file.
        raise KeyError(TOTAL_METRICS[0])
    return dict.fromkeys(expected) | metrics


def stored_reasons(
    unavailable: object, totals: Container[str], expected: Iterable[str] = PROCESS_METRICS
) -> dict[str, str]:
    """Why each total is ``None``. ``totals`` are the names that the file has."""
    reasons: dict[str, str] = _read.value(dict[str, str], unavailable, "unavailable")
    return reasons | {name: NOT_STORED for name in expected if name not in totals}
