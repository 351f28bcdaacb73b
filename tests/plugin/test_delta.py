"""What a failed assertion on ``measure()`` shows."""

from pytest_imgdiag.metrics.measuring.measure import measure
from pytest_imgdiag.plugin.meter import Delta
from tests.support.bundled import bundled_snapshot


def test_a_delta_shows_its_pages_and_their_holders():
    delta = Delta()
    assert "has not ended" in repr(delta)
    report = delta._report = measure(bundled_snapshot())
    pages = sum(process.totals["dirty_pages"] for process in report.processes)
    assert repr(delta).startswith(f"<Delta: {pages} dirty pages")
    assert "; in fixture.Table.BIG, " in repr(delta)
    # pytest cuts the middle out of a longer one.
    assert len(repr(delta)) <= 240
