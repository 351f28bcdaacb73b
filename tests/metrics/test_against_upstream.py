import json
from collections import Counter
from pathlib import Path

import pytest

from tests.metrics.scenarios import LONE, ZYGOTES, ZYGOTES_14
from tests.support.command import imgdiag_json
from tests.support.smaps import read_smaps
from tests.support.upstream_text import parse_upstream

# How many pages one process alone maps depends on who else has the file open.
VOLATILE = {"private_pages"}


def test_the_scenarios_are_all_the_recordings(test_data):
    found = test_data.glob("recordings-*/*/scenario.json")
    names = {f"{path.parts[-3][-2:]}/{path.parts[-2]}" for path in found}
    assert names == {*ZYGOTES, *LONE}


@pytest.mark.parametrize("scenario", ZYGOTES)
def test_expected_json_is_reproduced(recorded, test_data, scenario):
    expected = json.loads((test_data / f"recordings-{scenario}/expected.json").read_text())
    found = {
        process.name: {
            name: {metric: component.totals[metric] for metric in expected[process.name][name]}
            for name, component in process.components.items()
        }
        for process in recorded(scenario).processes
    }
    assert found == expected


def assert_agrees(process, upstream_text):
    """``process`` is JSON. Upstream's false-dirty entries are wrong, so they are not compared."""
    upstream = parse_upstream(upstream_text)
    for (name, ours), theirs in zip(process["components"].items(), upstream, strict=True):
        metrics = theirs.metrics.keys() - VOLATILE
        assert {m: ours[m] for m in metrics} == {m: theirs.metrics[m] for m in metrics}
        objects = [dirty for dirty in process["objects"] if dirty["component"] == name]
        assert Counter(dirty["class"] for dirty in objects) == theirs.dirty_by_class
        assert {0x70000000 + dirty["image_offset"] for dirty in objects} == theirs.object_addresses
        for section, figures in ours["sections"].items():
            assert figures["private_dirty_pages"] == theirs.private_dirty_by_section[section]
    clean = {name: figures["clean_objects"] for name, figures in process["classes"].items()}
    assert +Counter(clean) == sum((theirs.clean_by_class for theirs in upstream), Counter())


@pytest.mark.parametrize("scenario", ZYGOTES_14)
def test_entry_bytes_and_class_counts_equal_upstream_14s(recorded, test_data, scenario):
    folder = test_data / f"recordings-{scenario}/imgdiag"
    for process in recorded(scenario).to_json(detail=True)["processes"]:
        assert_agrees(process, (folder / f"{process['name']}-vs-zygote.txt").read_text())


def smaps_private_dirty(pid):
    return sum(
        entry.private_dirty_bytes
        for entry in read_smaps(Path(f"/proc/{pid}"))
        if entry.permissions == "rw-p" and entry.name.endswith(".art")
    )


def test_a_live_child_has_upstreams_numbers_and_the_kernels(art14, running):
    zygote = running(art14.zygote("ordinary,known"))
    zygote.stop()
    (child,) = zygote.children
    (process,) = imgdiag_json("report", "--pid", child, "--detail")["processes"]
    assert process["totals"]["private_dirty_bytes"] == smaps_private_dirty(child) > 0
    pids = (f"--image-diff-pid={child}", f"--zygote-diff-pid={zygote.pid}")
    assert_agrees(process, art14.run("imgdiag", *pids))


@pytest.mark.parametrize("scenario", ["a-plain", "a-plain-idle", "d-regress-plain"])
def test_against_the_image_the_dirty_objects_are_upstream_10s(recorded, test_data, scenario):
    report = recorded(f"10/{scenario}")
    process = report.process()
    upstream = parse_upstream(
        (test_data / f"recordings-10/{scenario}/imgdiag/main.txt").read_text()
    )
    theirs = set().union(*(component.object_addresses for component in upstream))
    # Upstream compares with the image as its own runtime loaded it, DexCaches included.
    loaded = {cache.address for cache in report.images[process.image].catalog.image.dex_caches}
    assert {dirty.address for dirty in process.objects} == theirs - loaded
