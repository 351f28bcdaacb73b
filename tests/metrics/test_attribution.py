import pytest

from pytest_imgdiag.metrics.names import RUNTIME_METRICS
from tests.metrics.scenarios import LONE, ZYGOTES
from tests.support.bundled import BUNDLED

LOCK_WORD = "java.lang.Object.shadow$_monitor_"

KNOWN = {
    ("fixture.Counters", "fixture.Counters.hits", None): (1, 1001),
    ("fixture.Counters", "fixture.Counters.total", None): ("2", str(0x1122334455667788)),
    ("fixture.Counters", "fixture.Counters.last", None): (None, "an object outside the image"),
    ("fixture.Counters", "fixture.Counters.flag", None): (False, True),
    ("fixture.Counters", "fixture.Counters.b", None): (3, -3),
    ("fixture.Counters", "fixture.Counters.c", None): ("a", "z"),
    ("fixture.Counters", "fixture.Counters.s", None): (4, -400),
    ("fixture.Counters", "fixture.Counters.f", None): (1.5, 3.25),
    ("fixture.Counters", "fixture.Counters.d", None): (2.5, -0.125),
    ("fixture.Mutable.WRITTEN", "fixture.Mutable.i", None): (10, -11),
    ("fixture.Mutable.WRITTEN", "fixture.Mutable.l", None): ("20", str(1 << 40)),
    ("fixture.Mutable.WRITTEN", "fixture.Mutable.ref", None): (None, "an object outside the image"),
    ("fixture.Mutable.WRITTEN", "fixture.Mutable.imageRef", None): (
        None,
        "fixture.Mutable at fixture.Mutable.UNTOUCHED",
    ),
    ("fixture.Mutable.WRITTEN.ints", "int[].[]", 2): (2, 222),
    ("fixture.Mutable.WRITTEN.ints", "int[].[]", 5): (5, 555),
    ("fixture.Mutable.WRITTEN.refs", "java.lang.Object[].[]", 1): (
        None,
        "fixture.Mutable at fixture.Mutable.UNTOUCHED",
    ),
    ("fixture.Cache.MAP", "java.util.HashMap.size", None): (3, 4),
    ("fixture.Cache.MAP", "java.util.HashMap.modCount", None): (3, 4),
    ("fixture.Cache.MAP.table[6]", "java.util.HashMap$Node.next", None): (
        None,
        "an object outside the image",
    ),
    ("fixture.Lazy$NoPreloadHolder", "fixture.Lazy$NoPreloadHolder.value", None): (0, 42),
}
REGRESS = {
    ("fixture.Counters", "fixture.Counters.regressed", None): (0, 77),
    ("fixture.Mutable.REGRESSED", "fixture.Mutable.i", None): (10, 12345),
    ("fixture.Mutable.REGRESSED", "fixture.Mutable.l", None): ("20", "-1"),
    **{("fixture.Table.BIG", "int[].[]", n * 1024 + 512): (0, n + 1) for n in range(16)},
    **{(name := f"fixture.Slots$S{n:03}", f"{name}.n", None): (0, 1) for n in range(0, 256, 16)},
}
RUNTIMES_OWN = ("java.lang.Class.", "java.lang.DexCache.", LOCK_WORD)


def fixture_writes(process):
    return {
        (dirty.path, change.field, change.index): (change.before, change.after_note or change.after)
        for dirty in process.objects
        for change in dirty.changes
        if dirty.component == "boot-fixture.art" and not change.field.startswith(RUNTIMES_OWN)
    }


def change_at(process, path, field):
    (dirty,) = (dirty for dirty in process.objects if dirty.path == path)
    (change,) = (change for change in dirty.changes if change.field == field)
    return change


@pytest.fixture(params=[BUNDLED, 14, 10])
def source(request):
    """The bundled snapshot, or the release whose recordings to use."""
    return request.param


@pytest.fixture
def ran_known(recorded, source):
    if source == BUNDLED:
        return recorded(BUNDLED).process("good")
    return recorded(f"{source}/b-zygote").process("child3")


@pytest.fixture
def ran_regress(recorded, source):
    if source == BUNDLED:
        return recorded(BUNDLED).process("regressed")
    return recorded(f"{source}/d-regress-zygote").process("child3")


def test_known_comes_back_exactly_from_the_bundled_snapshot(recorded):
    assert fixture_writes(recorded(BUNDLED).process("good")) == KNOWN


@pytest.mark.parametrize("release", [14, 10])
@pytest.mark.parametrize("scenario", ["b-zygote", "b-zygote-norelocate", "c-lz4-zygote"])
def test_known_comes_back_exactly(recorded, release, scenario):
    assert fixture_writes(recorded(f"{release}/{scenario}").process("child3")) == KNOWN


@pytest.mark.parametrize("release", [14, 10])
@pytest.mark.parametrize("scenario", ["a-plain", "a-plain-relocated", "c-lz4"])
def test_known_comes_back_exactly_against_the_image(recorded, release, scenario):
    assert fixture_writes(recorded(f"{release}/{scenario}").process()) == KNOWN


def test_regress_comes_back_exactly(ran_regress):
    assert fixture_writes(ran_regress) == KNOWN | REGRESS


def test_restored_and_untouched_objects_are_not_dirty(ran_known):
    paths = {dirty.path for dirty in ran_known.objects}
    quiet = {f"fixture.Mutable.{name}" for name in ("RESTORED", "UNTOUCHED", "LOCKED")}
    assert not paths & {*quiet, "fixture.Table.RESTORED"}


def test_the_restored_arrays_page_is_false_dirty_and_names_it(ran_known):
    pages = ran_known.pages
    (page,) = (p for p in pages if "fixture.Table.RESTORED" in [s.path for s in p.suspects])
    assert (page.state, page.differing_bytes) == ("false_dirty", 0)
    assert page.address <= page.suspects[0].address + 16 + 1024 * 8 < page.address + 4096


def test_each_kind_of_write_has_its_cause(source, ran_known):
    lazy = "fixture.Lazy$NoPreloadHolder"
    for path, field, cause in (
        ("fixture.Counters", "fixture.Counters.hits", "static_write"),
        ("fixture.Mutable.WRITTEN", "fixture.Mutable.i", "instance_write"),
        ("fixture.Mutable.WRITTEN.refs", "java.lang.Object[].[]", "array_write"),
        ("fixture.Mutable.HASHED", LOCK_WORD, "identity_hash"),
        ("fixture.Mutable.INFLATED", LOCK_WORD, "lock"),
        (lazy, f"{lazy}.value", "class_init"),
        (lazy, "java.lang.Class.status", "class_init"),
    ):
        assert change_at(ran_known, path, field).cause == cause
    status = change_at(ran_known, lazy, "java.lang.Class.status")
    assert status.before_note == "Verified"
    assert status.after_note == ("Initialized" if source == 10 else "VisiblyInitialized")


def test_a_big_array_has_the_pages_that_fixing_it_gives_back(ran_regress):
    (big,) = (dirty for dirty in ran_regress.objects if dirty.path == "fixture.Table.BIG")
    figures = ran_regress.changes.sums_of_objects(())[ran_regress.objects.index(big)]
    assert (figures["touched_pages"], figures["dirty_object_bytes"]) == (16, 12 + 65536)
    others = {c.page for dirty in ran_regress.objects if dirty is not big for c in dirty.changes}
    assert figures["sole_pages"] == len({change.page for change in big.changes} - others) >= 14


@pytest.mark.parametrize("release", [14, 10])
def test_all_that_differs_in_an_idle_child_is_runtime_owned(recorded, release):
    report = recorded(f"{release}/b-zygote")
    assert {dirty.runtime_owned for dirty in report.process("child1").objects} == {True}
    fixtures = [d for d in report.process("child3").objects if d.path.startswith("fixture.")]
    assert {dirty.runtime_owned for dirty in fixtures} == {False}


@pytest.mark.parametrize("release", [14, 10])
def test_paths_do_not_depend_on_the_images_layout(recorded, release):
    plain, binned = (
        recorded(f"{release}/{name}").process() for name in ("e-slots", "e-slots-binned")
    )
    assert {d.image_offset for d in plain.objects} != {d.image_offset for d in binned.objects}
    assert {d.path for d in plain.objects} == {d.path for d in binned.objects}


def test_jit_compiled_methods_are_named_with_both_entry_points(recorded):
    process = recorded("14/g-jit-zygote").process()
    (change,) = next(
        method.changes
        for method in process.methods
        if method.name == "java.lang.String java.lang.Integer.toOctalString(int)"
    )
    assert change.cause == "jit"
    assert change.before_note.startswith("libart.so+0x")
    assert change.after_note.startswith("memfd:jit-cache+0x")
    assert process.causes["jit"]["dirty_methods"] == process.totals["dirty_methods"] == 3


def test_art_10_shows_hotness_and_dex_cache_writes(recorded):
    causes = recorded("10/b-zygote").process("child3").causes
    assert causes["hotness"]["dirty_methods"] == 64
    assert causes["dex_cache"]["touched_pages"] == 23


@pytest.mark.parametrize("scenario", [BUNDLED, *ZYGOTES, *LONE])
def test_every_changed_byte_has_a_cause_and_the_parts_add_up(recorded, scenario):
    report = recorded(scenario)
    processes = [*report.processes, *report.zygotes]
    for process in [*processes, *(app for p in processes for app in p.app_images.values())]:
        totals = process.totals
        causes = {name: figures for name, figures in process.causes.items() if name != "load"}
        assert "unknown" not in causes
        assert (
            sum(cause["differing_bytes"] for cause in causes.values()) == totals["differing_bytes"]
        )
        for metric in ("dirty_objects", "dirty_object_bytes"):
            assert sum(figures[metric] for figures in process.classes.values()) == totals[metric]
        sections = [s for part in process.components.values() for s in part.sections.values()]
        for metric in totals.keys() - {"dirty_density", *RUNTIME_METRICS}:
            assert sum(section[metric] for section in sections) == totals[metric]
        assert len(process.pages) == totals["dirty_pages"]
