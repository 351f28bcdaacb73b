import pytest

from pytest_imgdiag import load_snapshot, measure
from pytest_imgdiag.reports.wording import worst_processes
from tests.budgets.reports import DEMO


@pytest.mark.parametrize(("dirty", "worst"), [(0, "regressed"), (None, "good")])
def test_differing_pages_rank_a_process_only_if_its_dirty_pages_are_unmeasured(dirty, worst):
    report = measure(load_snapshot(DEMO))
    report.process("good").totals.update(dirty_pages=dirty, differing_pages=9)
    report.process("regressed").totals.update(dirty_pages=5, differing_pages=5)
    assert worst_processes(report)[0].name == worst
