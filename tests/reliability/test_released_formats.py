"""What a released version wrote, every later one must read, and with the same meaning."""

import struct
from dataclasses import replace

import pytest

from pytest_imgdiag.budgets.limits import Limit
from pytest_imgdiag.budgets.reading import load
from pytest_imgdiag.history import run_file
from pytest_imgdiag.history.folder import load_history
from pytest_imgdiag.metrics.measuring.measure import measure
from pytest_imgdiag.snapshot.dex_pages import dex_pages_of
from pytest_imgdiag.snapshot.file import load_snapshot
from pytest_imgdiag.snapshot.heap import captured_heap
from pytest_imgdiag.workflows.checking import check
from tests.support.released import FIXTURES, SNAPSHOT, copy_thresholds

RELEASE = "14.1 beta"
# Each rule's limit, and its outcome and value on the released snapshot.
RULES = {
    "dirty_pages[totals]": (Limit(400, 2, 5, is_percent=True, noise=2), "warned", 19),
    "false_dirty_pages[totals]": (Limit(20), "passed", 7),
    "dirty_bytes[totals]": (Limit(1536 << 10), "skipped", None),
    "dirty_density[totals]": (Limit(1), "passed", 2253 / 77824),
    "differing_bytes[totals]": (Limit(growth=64 << 10), "passed", 149),
    "dirty_objects[classes:fixture.Mutable]": (Limit(40), "passed", 3),
    "dirty_objects[classes:java.lang.Class<fixture.Counters>]": (Limit(0), "failed", 1),
    "dirty_objects[classes:int[]]": (Limit(40), "passed", 1),
    "dirty_object_bytes[classes:java.util.*]": (Limit(8 << 10), "passed", 160),
    "dirty_objects[classes:java.util.*]": (Limit(40), "passed", 5),
    "dirty_objects[classes:android.icu.Absent]": (Limit(0), "skipped", None),
    "dirty_objects[fields:fixture.Counters.hits]": (Limit(1), "passed", 1),
    "sole_pages[fields:fixture.Counters.hits]": (Limit(1), "passed", 0),
    "dirty_objects[objects:java.util.Locale.US]": (Limit(1), "passed", 0),
    "touched_pages[causes:identity_hash]": (Limit(50), "passed", 2),
    "dirty_objects[unlisted:classes]": (Limit(500), "passed", 13),
    "dirty_objects[unlisted:fields]": (Limit(0), "failed", 15),
    "dirty_bytes[totals@kno*]": (Limit(1 << 20), "passed", 77824),
    "dirty_objects[totals@system_server]": (Limit(9), "skipped", None),
    "private_dirty_bytes[all_processes]": (Limit(40 << 20), "passed", 77824),
    "dirty_objects[zygote:totals]": (Limit(2500), "passed", 194),
    "bytes[dex:app]": (Limit(8 << 10), "passed", 4280),
    "pages[dex:app:CodeItem]": (Limit(1), "passed", 1),
    "touched_pages[dex:app:CodeItem]": (Limit(1), "passed", 1),
    "dirty_objects[totals]": (Limit(warn=3000), "skipped", None),
}


@pytest.fixture(scope="module")
def snapshot():
    return load_snapshot(SNAPSHOT)


@pytest.mark.parametrize("version", range(1, load.VERSION + 1))
def test_each_threshold_format_gives_the_same_verdicts(snapshot, tmp_path, version):
    copy_thresholds(tmp_path, version)
    names = ("every-feature.yaml", "other-device.yaml")
    loaded = load.load_thresholds(*(tmp_path / name for name in names))
    baseline = load_history(FIXTURES / "history-1").baseline(RELEASE)
    verdicts = {each.rule_id: each for each in check(measure(snapshot), loaded, baseline)}
    assert {key: (each.limit, each.outcome, each.value) for key, each in verdicts.items()} == RULES
    assert verdicts["dirty_pages[totals]"].readings[0].baseline == 19
    assert verdicts["dirty_objects[classes:java.util.*]"].reason.startswith("collections must")
    other = loaded.files[1]
    assert (other.against, other.when) == ("image", {"abi": ["arm"], "fingerprint": ["google/*"]})


@pytest.mark.parametrize("version", range(1, run_file.SCHEMA + 1))
def test_each_history_format_still_opens(snapshot, version):
    history = load_history(FIXTURES / f"history-{version}")
    assert history.releases == [RELEASE]
    run, figures = history.runs_of(RELEASE)
    assert (run.device, run.abi, run.page_size, run.gone) == ("local", "x86_64", 4096, 0)
    assert figures.figures == {key: rule[2] for key, rule in RULES.items() if "[dex:" in key}
    (process,), (zygote,) = run.processes, run.zygotes
    assert (process.name, process.against, process.totals["dirty_pages"]) == ("known", "zygote", 19)
    assert (zygote.against, zygote.totals["dirty_objects"]) == ("image", 194)
    assert process.causes["identity_hash"]["dirty_objects"] == 14
    assert process.fields == measure(snapshot).process().fields


def test_the_first_forms_of_a_snapshots_extras_still_open(snapshot):
    """The released snapshot has none, so they are spelt out here."""
    text = b"""{"areas": [["main", "region space", 4096, 16384]],
                "classes": [[8192, "a.B", [["count", "I", 8, false]]]]}"""
    extras = {
        "heap": struct.pack("<3I", 1, len(text), 1) + text + struct.pack("<I4096s", 8192, b"\7"),
        "dex_pages": b"""{"version": 1, "warnings": ["a file is left out"],
                          "dex_files": [["/a.jar", "classes.dex", [["CodeItem", 3, "0110"]]]]}""",
    }
    process = replace(snapshot.processes[0], extras=extras)
    heap, ((dex,), warnings) = captured_heap(process), dex_pages_of(process)
    assert heap.areas == [("main", "region space", 4096, 16384)]
    assert (heap.pages.tolist(), heap.content[0, :2].tolist()) == ([8192], [7, 0])
    (field,) = heap.classes[8192].fields
    assert (heap.classes[8192].name, field.name, field.type, field.offset) == (
        "a.B",
        "count",
        "I",
        8,
    )
    assert (dex.file, dex.sections[0].resident_pages) == ("/a.jar", [4, 5])
    assert warnings == ["a file is left out"]
