from pytest_imgdiag.metrics.device_wide import device_wide
from tests.reports.builders import PAGE, dirty_object, process, report


def test_a_small_write_in_every_process_outranks_a_large_one_in_one():
    def child(pid, *others):
        objects = [dirty_object("a.Common.x", 1), dirty_object("a.Beside.y", 1, 1), *others]
        return process("app", objects, pid)

    rare = [dirty_object("a.Rare.z", page) for page in (2, 3)]
    view = device_wide(report(child(1, *rare), child(2), child(3)))
    assert list(view["fields"]) == ["a.Beside.y", "a.Common.x", "a.Rare.z"]
    assert view["classes"]["a.Common"] == {
        "processes": 3,
        "dirty_objects": 3,
        "touched_pages": 3,
        "sole_pages": 0,
        "touched_bytes": 3 * PAGE,
        "sole_bytes": 0,
    }
    assert view["fields"]["a.Rare.z"]["sole_bytes"] == 2 * PAGE
    assert view["totals"]["dirty_pages"] == 5


def test_a_sum_with_an_unmeasured_part_is_null():
    blind = process("app", [], 2)
    blind.totals["dirty_pages"] = None
    totals = device_wide(report(process("app", [dirty_object("a.B.x", 1)]), blind))["totals"]
    assert (totals["dirty_pages"], totals["dirty_objects"]) == (None, 1)


def test_the_regression_costs_the_most(regression):
    name, cost = next(iter(device_wide(regression)["fields"].items()))
    assert (name, cost["processes"], cost["touched_bytes"]) == ("int[].[]", 1, 16 * PAGE)
