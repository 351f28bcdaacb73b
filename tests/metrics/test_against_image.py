import pytest

from pytest_imgdiag.errors import MeasurementError, UsageError
from pytest_imgdiag.metrics.measuring.measure import measure
from tests.support.bundled import BUNDLED, bundled_snapshot
from tests.support.recordings import recorded_snapshot

# What varies between any two runs: the runtime-owned list, whose daemons run on timers, and this
# map, whose keys are identity hashes, which are seeded from the clock.
VARYING_PATH = "java.lang.Enum.sharedConstantsCache.map."


def steady_writes(process):
    return {
        (dirty.path, change.field)
        for dirty in process.objects
        for change in dirty.changes
        if not change.runtime_owned and not (dirty.path or "").startswith(VARYING_PATH)
    }


@pytest.mark.parametrize("release", [14, 10])
def test_relocation_changes_no_dirty_field(recorded, release):
    for plain, relocated in (
        (
            recorded(f"{release}/a-plain").process(),
            recorded(f"{release}/a-plain-relocated").process(),
        ),
        (
            recorded(f"{release}/b-zygote-norelocate").zygotes[0],
            recorded(f"{release}/b-zygote").zygotes[0],
        ),
    ):
        assert plain.image_begin != relocated.image_begin
        assert len(plain.fields) > 100
        assert steady_writes(plain) == steady_writes(relocated)
        assert relocated.load["dirty_methods"] == plain.load["dirty_methods"]
        assert relocated.totals["dirty_pages"] > 3 * plain.totals["differing_pages"]


def test_load_time_rewrites_count_under_causes_only(recorded):
    process = recorded("14/a-plain-idle").process()
    assert process.against == "image"
    # load-diff.txt has 28,359 methods whose data_ was turned into a pointer into a jar.
    assert process.causes["load"]["dirty_methods"] == 20565 + 7461 + 63 + 270
    assert process.causes["load"]["dirty_objects"] == 3
    assert process.causes["jni_binding"]["dirty_methods"] == 240 + 49 + 229 + 128 + 283
    assert process.totals["dirty_methods"] < 1100
    assert "java.lang.DexCache" not in process.classes


def test_an_app_image_is_measured_against_its_file_and_stays_out_of_the_totals(recorded):
    report = recorded("14/i-app-image")
    process = report.process()
    app = process.app_images["workload.art"]
    assert (app.against, app.fields["Tasks.sink"]["dirty_objects"]) == ("image", 1)
    assert "Tasks.sink" not in process.fields
    components = report.to_json()["processes"][0]["components"]
    assert components["workload.art"]["against"] == "image"
    boot = [figures for name, figures in components.items() if name.startswith("boot")]
    assert sum(part["dirty_pages"] for part in boot) == process.totals["dirty_pages"]


def test_a_lone_process_is_never_measured_against_a_zygote(test_data):
    snapshot = recorded_snapshot(test_data, "recordings-14/a-plain")
    with pytest.raises(MeasurementError, match="has no zygote"):
        measure(snapshot, "zygote")
    with pytest.raises(UsageError, match="use zygote or image"):
        measure(snapshot, "before")


def test_a_child_against_the_image_shows_what_it_inherited(test_data, recorded):
    child = measure(recorded_snapshot(test_data, "recordings-14/b-zygote"), "image").process(
        "child1"
    )
    assert "fixture.Mutable.PRELOADED" in {dirty.path for dirty in child.objects}
    assert "fixture.Mutable.i" not in recorded("14/b-zygote").process("child1").fields


def test_the_bundled_child_inherited_the_same(recorded):
    child = measure(bundled_snapshot(), "image").process("good")
    own = recorded(BUNDLED).process("good")
    assert "fixture.Mutable.PRELOADED" in {dirty.path for dirty in child.objects}
    assert "fixture.Mutable.PRELOADED" not in {dirty.path for dirty in own.objects}
