from dataclasses import replace

from pytest_imgdiag.metrics.device_wide import device_wide
from pytest_imgdiag.metrics.findings import Holder, TableChange
from tests.reports.builders import dirty_object, process, report, varied
from tests.support.bundled import BUNDLED


def held(name, page, slot=0):
    dirty = dirty_object("java.util.HashMap.size", page, slot)
    return replace(dirty, holder=Holder(name, name.rpartition(".")[0], "a.jar"))


def test_a_map_counts_under_the_static_field_that_holds_it(recorded):
    holders = recorded(BUNDLED).to_json()["device_wide"]["holders"]
    assert next(iter(holders)) == "fixture.Table.BIG"
    assert holders["java.util.Currency.instances"] == {
        "class": "java.util.Currency",
        "package": "java.util",
        "jar": "core-oj.jar",
        "processes": 2,
        "dirty_objects": 2,
        "dirty_methods": 0,
        "touched_pages": 2,
        "touched_bytes": 8192,
        "sole_pages": 2,
        "sole_bytes": 8192,
        "runtime_owned": False,
    }
    assert not [name for name in holders if "ConcurrentHashMap" in name]


def test_a_class_holds_its_status_and_a_static_field_its_own_value(recorded):
    holders = recorded(BUNDLED).to_json()["processes"][-1]["holders"]
    lazy = "fixture.Lazy$NoPreloadHolder"
    assert holders[lazy]["class"] == holders[f"{lazy}.value"]["class"] == lazy
    assert "fixture.Counters.hits" in holders
    assert "fixture.Counters" not in holders
    assert holders["java.lang.Thread.threadSeqNumber"]["runtime_owned"]


def test_a_dex_cache_is_blamed_on_its_jar_and_on_no_class(recorded):
    holders = recorded(BUNDLED).to_json()["device_wide"]["holders"]
    (name,) = (name for name, holder in holders.items() if holder["class"] is None)
    assert name == f"<DexCache of {holders[name]['jar']}>"


def test_a_method_counts_under_its_class(recorded):
    measured = recorded("14/g-jit-zygote")
    holders = measured.to_json()["device_wide"]["holders"]
    classes = {name for name, holder in holders.items() if holder["dirty_methods"]}
    assert classes == {method.declaring_class for method in measured.process().methods} != set()


def test_a_page_that_two_holders_share_counts_once_in_their_package():
    child = process("app", [held("a.B.x", 1), held("a.C.y", 1, 1), held("b.D.z", 2)])
    child = varied(child, tables=[TableChange("ClassTable", "class_table", 2, 4)])
    view = device_wide(report(child))

    def pages(kind):
        return {name: (c["touched_pages"], c["sole_pages"]) for name, c in view[kind].items()}

    assert pages("holders") == {"a.B.x": (1, 0), "a.C.y": (1, 0), "b.D.z": (1, 0)}
    assert pages("packages") == {"a": (1, 1), "b": (1, 0)}
    assert pages("jars") == {"a.jar": (2, 1)}
