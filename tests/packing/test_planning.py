"""Lists from recorded processes."""

import copy
import os
from functools import cache

import pytest

from pytest_imgdiag.art.loading.image_files import open_image
from pytest_imgdiag.art.paths import ImagePaths
from pytest_imgdiag.errors import UsageError
from pytest_imgdiag.metrics.measuring.measure import measure
from pytest_imgdiag.packing.candidates import Choices, Reason
from pytest_imgdiag.packing.entries import upstream_line
from pytest_imgdiag.packing.grammar import Grammar, grammar_of
from pytest_imgdiag.packing.lint import lint_list
from pytest_imgdiag.packing.planning import plan_list
from tests.support.bundled import BUNDLED, bundled_snapshot
from tests.support.command import imgdiag, imgdiag_json
from tests.support.mapped_image import mapped_zygote
from tests.support.recordings import recorded_snapshot

ZYGOTE_14, ZYGOTE_10 = "recordings-14/b-zygote", "recordings-10/b-zygote"
ONLY_CHANGED = Choices(only_changed=True)
THREAD_BY_PATH = "dirty_obj: Ljava/lang/Thread;"


@pytest.fixture(scope="module")
def report(test_data):
    return cache(lambda scenario: measure(recorded_snapshot(test_data, scenario)))


@pytest.fixture(scope="module", params=[BUNDLED, ZYGOTE_14])
def children(request):
    """A report of children of ART 14, of which one ran the tasks ``text`` and ``known``."""
    if request.param == BUNDLED:
        return measure(bundled_snapshot())
    return request.getfixturevalue("report")(request.param)


def lines(dirty_list):
    return {entry.item.path: entry.line for entry in dirty_list.entries}


def without_keys(text):
    return {" ".join(line.split()[:4]) for line in text.splitlines()}


def test_the_changed_objects_are_those_of_upstreams_mended_list(report, test_data):
    mended = test_data / "recordings-14/f-listed-offsets/dirty-image-objects"
    dirty_list = plan_list([report(ZYGOTE_14)], ONLY_CHANGED)
    assert dirty_list.grammar is Grammar.OFFSETS
    assert without_keys(dirty_list.text) == without_keys(mended.read_text())


@pytest.mark.parametrize(
    ("grammar", "thread", "counters"),
    [
        (Grammar.NAMES, "java.lang.Thread", "fixture.Counters"),
        (Grammar.DESCRIPTORS, "Ljava/lang/Thread;", "Lfixture/Counters;"),
        (Grammar.OFFSETS, "dirty_obj: 202536 class 1923480625 ", "Lfixture/Counters;"),
        (Grammar.PATHS, "Ljava/lang/Thread; ", None),
    ],
)
def test_every_grammar_lints_clean(children, base14, tmp_path, grammar, thread, counters):
    dirty_list = plan_list([children], Choices(suspects=True), grammar)
    assert lines(dirty_list)["java.lang.Thread"].startswith(thread)
    assert lines(dirty_list).get("fixture.Counters") == counters
    (tmp_path / "list").write_text(dirty_list.text)
    result = lint_list(tmp_path / "list", base14, grammar)
    assert (result.entries, result.problems, result.notes) == (len(dirty_list.entries), [], [])


def test_a_path_has_declared_types_for_fields_and_actual_ones_for_elements(report):
    cell = "java.lang.Integer$IntegerCache.cache[135]"
    line = lines(plan_list([report(ZYGOTE_14)], Choices(), Grammar.PATHS))[cell]
    assert line.split()[0] == (
        "Ljava/lang/Integer$IntegerCache;.cache:[Ljava/lang/Integer;.135:Ljava/lang/Integer;"
    )


def test_every_dirty_object_is_listed_or_accounted_for(report):
    for scenario in (ZYGOTE_14, ZYGOTE_10):
        dirty = {o.image_offset for p in report(scenario).processes for o in p.objects}
        dirty_list = plan_list([report(scenario)], ONLY_CHANGED)
        assert dirty_list.omissions
        assert len(dirty_list.entries) + len(dirty_list.omissions) == len(dirty)


@pytest.mark.parametrize(
    ("name", "grammar"),
    [
        ("8.0-fugu-x86", None),
        ("8.1-dragon-arm64", Grammar.NAMES),
        ("11-wasp-arm", Grammar.NAMES),
        ("12-bonito-arm64", Grammar.DESCRIPTORS),
        ("13-vos_e-arm64", Grammar.DESCRIPTORS),
        ("14-gsi_uq1a-arm64", Grammar.OFFSETS),
        ("15-gsi_bp11-arm64", Grammar.PATHS),
    ],
)
def test_the_grammar_follows_the_release(bins_of, name, grammar):
    assert grammar_of(bins_of(f"firmware/{name}").image) is grammar


def test_suspects_are_added_only_on_request(children):
    lock = "java.nio.charset.Charset.cache2"
    plain = plan_list([children], Choices())
    assert {entry.item.reason for entry in plain.entries} == {Reason.CHANGED, Reason.FORK}
    assert "dalvik.system.ZygoteHooks" in lines(plain)
    named = plan_list([children], Choices(paths=(lock,)))
    assert lines(named).keys() - lines(plain).keys() == {lock}
    assert "android.icu.util.ULocale" in lines(plan_list([children], Choices(True)))
    with pytest.raises(UsageError, match=r"no object at 'java\.lang\.Nothing'"):
        plan_list([children], Choices(paths=("java.lang.Nothing",)))


def test_the_prediction_holds_the_recorded_rebuild(report):
    prediction = plan_list([report(ZYGOTE_14)], ONLY_CHANGED).prediction
    assert prediction.low <= 5 + 17 + 10 <= prediction.high


def test_snapshots_add_up_and_lists_repeat(report):
    reports = [report(ZYGOTE_14), report("recordings-14/d-regress-zygote")]
    both, parts = plan_list(reports, Choices()), [plan_list([r], Choices()) for r in reports]
    assert lines(both).keys() == lines(parts[0]).keys() | lines(parts[1]).keys()
    assert both.dirty_pages == sum(part.dirty_pages for part in parts)
    again = plan_list(reports, Choices())
    assert (again.text, again.prediction) == (both.text, both.prediction)


def test_releases_with_different_grammars_are_refused(report):
    with pytest.raises(UsageError, match="074 and 108"):
        plan_list([report(ZYGOTE_14), report(ZYGOTE_10)], Choices())


def test_a_base_image_must_be_unlisted_and_of_the_same_release(report, bins_of):
    for path, message in (
        ("recordings-14/f-listed-classes/image", "was built with a dirty-image-objects list"),
        ("host-art-10/framework/x86_64", "another release"),
    ):
        with pytest.raises(UsageError, match=message):
            plan_list([report(ZYGOTE_14)], Choices(), base_image=bins_of(path).image)


def test_a_base_image_without_jars_takes_the_names_of_the_measured_one(report, test_data):
    base = open_image(test_data / "recordings-14/e-slots-binned/image")
    assert base.missing_dex_files
    mapped = plan_list([report(ZYGOTE_14)], Choices(), base_image=base)
    assert without_keys(mapped.text) == without_keys(plan_list([report(ZYGOTE_14)], Choices()).text)


def test_a_string_is_omitted_as_one_also_when_no_path_maps_it(report, bins_of):
    base = bins_of("recordings-14/e-slots-binned/image").image
    dirty_list = plan_list([report(ZYGOTE_14)], Choices(suspects=True), base_image=base)
    strings = [each for each in dirty_list.omissions if each.item.path is None]
    assert {each.obstacle for each in strings} == {"dex2oat never moves a String"}


def test_without_frame_numbers_there_is_a_list_but_no_prediction(test_data):
    blind = measure(recorded_snapshot(test_data, ZYGOTE_14))
    process = blind.processes[0] = copy.copy(blind.processes[0])
    process.totals = {**process.totals, "dirty_pages": None}
    process.unavailable = {"dirty_pages": "no frame numbers"}
    dirty_list = plan_list([blind], Choices())
    assert dirty_list.entries
    assert (dirty_list.prediction, dirty_list.warnings) == (
        None,
        ["no prediction: no frame numbers"],
    )


def test_a_relocated_lone_process_is_promised_no_gain(report):
    dirty_list = plan_list([report("recordings-14/a-plain-relocated")], Choices())
    assert dirty_list.outlooks[0].expected_pages >= dirty_list.dirty_pages
    assert "measure a zygote's children" in dirty_list.warnings[0]


def test_an_image_built_with_a_list_needs_a_base_image(art14, test_data, running, tmp_path):
    zygote = running(art14.zygote("idle", image=listed_image(art14, test_data, tmp_path)))
    (tmp_path / "list").write_text("the last list\n")
    arguments = ("dirty-list", "--children-of", zygote.pid, "-o", tmp_path / "list")
    done = imgdiag(*arguments)
    assert (done.returncode, "--base-image" in done.stderr) == (2, True)
    assert (tmp_path / "list").read_text() == "the last list\n"
    assert imgdiag(*arguments, "--base-image", art14.image, "--add", "java.lang.Thread").stdout
    assert "dirty_obj: 202536 class 1923480625 " in (tmp_path / "list").read_text()


def listed_image(art14, test_data, folder):
    classes = test_data / "recordings-14/f-listed-classes/dirty-image-objects"
    art14.run("make-boot-image", folder / "image", f"--dirty-image-objects={classes}")
    return folder / "image"


def test_the_command_writes_the_list_and_prints_a_summary(snapshot_file, tmp_path):
    arguments = ("dirty-list", "--snapshot", snapshot_file(ZYGOTE_10), "-o", tmp_path / "list")
    summary = imgdiag_json(*arguments)
    assert (tmp_path / "list").read_text().splitlines() == [e["line"] for e in summary["entries"]]
    low, high = summary["predicted_dirty_pages"].values()
    assert f"{summary['dirty_pages']} now, {low} to {high} predicted" in imgdiag(*arguments).stdout


def test_the_art_modules_entries_are_written_apart(art14, running, tmp_path):
    art14.run("make-boot-image", tmp_path / "image", "--no-extension")
    zygote = running(art14.zygote("text,known", image=tmp_path / "image"))
    zygote.stop()
    whole, framework, art = (tmp_path / name for name in ("whole", "framework", "art"))
    command = ["dirty-list", "--pid", *zygote.children, "--grammar=paths", "-o"]
    imgdiag_json(*command, whole)
    assert imgdiag_json(*command, framework, "--art-output", art)["art_file"] == str(art)
    lines = whole.read_text().splitlines()
    of_fixture = [line for line in lines if line.startswith("Lfixture/")]
    assert framework.read_text().splitlines() == of_fixture != []
    assert art.read_text().splitlines() == [line for line in lines if line not in of_fixture] != []


@pytest.mark.parametrize(
    "flags", [["--grammar=paths"], ["--grammar=paths", "-o", "art"], ["-o", "framework"]]
)
def test_lists_that_cannot_be_written_apart_are_refused(snapshot_file, tmp_path, flags):
    command = ["dirty-list", "--snapshot", snapshot_file(ZYGOTE_14), "--art-output=art", *flags]
    before = set(tmp_path.iterdir())
    assert imgdiag(*command, cwd=tmp_path).returncode == 2
    assert set(tmp_path.iterdir()) == before


def test_upstreams_lines_are_printed_for_its_scripts(snapshot_file, test_data):
    arguments = ("dirty-list", "--snapshot", snapshot_file(ZYGOTE_14), "--format", "upstream")
    ours = [line.split() for line in imgdiag(*arguments).stdout.splitlines() if line[0] != "#"]
    outputs = (test_data / ZYGOTE_14 / "imgdiag").glob("child*-vs-zygote.txt")
    theirs = [x.split() for f in outputs for x in f.read_text().splitlines() if "dirty_obj:" in x]
    assert sorted(words[2:] for words in ours) == sorted(words[2:] for words in theirs)
    assert THREAD_BY_PATH in imgdiag(*arguments, "--grammar", "paths").stdout.splitlines()


def test_upstreams_lines_have_a_dex_location_from_android_15(bins_of):
    image = bins_of("firmware/15-gsi_bp11-arm64").image
    line = upstream_line(ImagePaths(image), image.classes.by_name["int[]"])
    assert line == "dirty_obj: primitive [I"


def test_a_device_image_gets_paths_and_omits_what_it_cannot_name(bins_of, tmp_path):
    if os.geteuid() != 0:
        pytest.skip("dirty pages against a zygote need root")
    image = bins_of("firmware/15-gsi_bp11-arm64").image
    named = image.classes.by_name["int[]"]
    unnamed = next(k for name, k in image.classes.by_name.items() if "<unnamed>" in name)
    with mapped_zygote(image, tmp_path) as zygote:
        child = zygote.fork({named + 4: b"\x01\x00\x00\x80", unnamed + 4: b"\x01\x00\x00\x80"})
        summary = imgdiag_json("dirty-list", "--pid", child, "--only-changed")
    assert [entry["line"] for entry in summary["entries"]] == ["[I 1"]
    assert ["--sysroot" in omitted["obstacle"] for omitted in summary["omitted"]] == [True]
