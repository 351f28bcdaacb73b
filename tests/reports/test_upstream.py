"""Our output and upstream's recorded output go through one parser, as through a user's script."""

import json
import re
import struct
from dataclasses import replace

import pytest

from pytest_imgdiag.errors import UsageError
from pytest_imgdiag.metrics.from_json import report_from_json
from pytest_imgdiag.reports.formats import render
from tests.reports.builders import varied
from tests.support.upstream_text import parse_upstream

# The lines that parse_upstream leaves out.
PATTERNS = {
    "heading": r"^(?:MAGIC.*\n\d+|IMAGE BEGIN.*|\w+ DIFF PID.*|Observing.*|Mapping at.*)$",
    "sections": r"^(?:Image sections .*|Section\w+ size=.*)$",
    "entries": r"^ *[\d.e-]+ different entr.*$",
    "listed": r"^  Application dirty entries.*$",
    "objects": r"^    (?:Instance of|Class|ArtMethod) .*$",
    "groups": r"^    (?:Dirty (?:instance fields|static fields|members|array element) \d+)$",
    "statics": r"^Private dirty object: .*$",
    "samples": r"^      sample object addresses: 0x.*$",
    "statuses": r"class_status \(remote\): \w+,   class_status \(local\): \w+$",
    "members": r"^        \d+-\d+: .*$",
    "methods": r"^        0x\w+   entryPointFromJni.*isNative\? \w+,",
    "classes": r"^    (\S+) \(objects: ([1-9]\d*), avg dirty bytes: \S+ (avg object size.*)$",
    "remote": r"^    (?!float|double|ptr_sized)(\S+ \S+|\w+) original=\S+ remote=(\S+)$",
}


def components(output):
    parts = re.split(r"^IMAGE LOCATION: .*/", output, flags=re.MULTILINE)[1:]
    return dict(part.split("\n", 1) for part in parts)


def find(pattern, text):
    return sorted(re.findall(pattern, text, re.MULTILINE))


def ours(report, name, **options):
    return render("upstream", [replace(report, processes=[report.process(name)])], **options)


def theirs(test_data, scenario, name):
    return (test_data / scenario / "imgdiag" / f"{name}-vs-zygote.txt").read_text()


@pytest.mark.parametrize(
    ("scenario", "name"),
    [
        ("recordings-14/d-regress-zygote", "child2"),
        ("recordings-14/d-regress-zygote", "child3"),
        ("recordings-14/b-zygote-norelocate", "child3"),
        ("recordings-14/g-jit-zygote", "child1"),
    ],
)
def test_one_parser_reads_the_same_from_both(test_data, recorded_report, scenario, name):
    output = ours(recorded_report(scenario), name, dump_dirty_objects=True)
    recorded = theirs(test_data, scenario, name)
    assert parse_upstream(output) == parse_upstream(recorded)
    got, wanted = components(output), components(recorded)
    assert list(got) == list(wanted) == ["boot.art", "boot-core-libart.art", "boot-fixture.art"]
    for component, text in wanted.items():
        for what, pattern in PATTERNS.items():
            # Upstream's density is 0/0 for a clean component, and its false-dirty methods are off.
            expected = find(pattern, text.split("False-dirty ArtMethods")[0].replace("-nan", "0"))
            own = got[component].split("False-dirty ArtMethods")[0]
            assert find(pattern, own) == expected, (component, what)


def test_the_parser_finds_every_kind_of_line(regression, recorded_report):
    output = ours(regression, "child3", dump_dirty_objects=True)
    output += ours(recorded_report("recordings-14/g-jit-zygote"), "child1")
    assert [what for what, pattern in PATTERNS.items() if not find(pattern, output)] == []


def test_dirty_obj_offsets_count_from_the_first_component(test_data, regression):
    pattern = r"^    dirty_obj: (\d+) (class|instance) (\d+)$"
    expected = []
    for text in components(theirs(test_data, "recordings-14/d-regress-zygote", "child3")).values():
        begin = int(re.search(r"IMAGE BEGIN: (\w+)", text)[1], 16) - 0x70000000
        expected += [(str(int(offset) + begin), *rest) for offset, *rest in find(pattern, text)]
    assert len(expected) == 50
    assert find(pattern, ours(regression, "child3")) == sorted(expected)


@pytest.mark.parametrize(("version", "location"), [("109", ""), ("111", r"\S*fixture\S* ")])
def test_later_releases_get_paths_and_then_locations(both, monkeypatch, version, location):
    for image in both.images.values():
        monkeypatch.setattr(image.require_catalog().image, "version", version)
    output = ours(both, "regressed")
    assert re.match(r"Number of non-string objects not reached from classes: \d+\n", output)
    assert re.search(rf"dirty_obj: {location}Lfixture/Table;\.BIG:\[I\n", output)


def test_what_upstream_gets_wrong_is_right(test_data, regression):
    output = ours(regression, "child3")
    wrong = theirs(test_data, "recordings-14/d-regress-zygote", "child3")
    totals = regression.process("child3").totals

    assert "nthreads original=0 remote=6" in wrong
    assert "nthreads original=5 remote=6" in output

    bits = int(re.search(r"Counters\.f original=\S+ remote=(\d+)", wrong)[1])
    assert struct.pack("<i", bits) == struct.pack("<f", 3.25)
    assert "float fixture.Counters.f original=1.5 remote=3.25" in output

    counts = r"^  (\d+) false dirty entries,$"
    assert set(find(counts, wrong)) == {"0"}
    false_dirty = totals["false_dirty_objects"] + totals["false_dirty_methods"]
    assert sum(map(int, find(counts, output))) == false_dirty > 0
    by_class = find(r"\(objects: (\d+), avg object size: \S+ total bytes: (\d+)", output)
    assert sum(int(count) for count, _ in by_class) == totals["false_dirty_objects"]
    assert sum(int(size) for _, size in by_class) == totals["false_dirty_object_bytes"]


def test_static_classes_are_listed_only_on_request(both):
    line = "Private dirty object: Lfixture/Counters;\n"
    assert line in ours(both, "regressed", dump_dirty_objects=True)
    assert line not in ours(both, "regressed")


def test_a_lone_process_of_art_10(test_data, recorded_report):
    got = components(ours(recorded_report("recordings-10/a-plain"), "main"))
    wanted = components((test_data / "recordings-10/a-plain/imgdiag/main.txt").read_text())
    for pattern in (PATTERNS["heading"], PATTERNS["members"], r"^Section\w+ size=\d+ range=\S+"):
        for component, text in wanted.items():
            assert find(pattern, got[component]) == find(pattern, text) != []


def test_an_unmeasured_count_is_no_number(both):
    process = both.process("good")
    boot = process.components["boot.art"]
    unmeasured = replace(boot, totals={**boot.totals, "dirty_pages": None, "dirty_bytes": None})
    process = varied(process, components={**process.components, "boot.art": unmeasured})
    output = render("upstream", [replace(both, processes=[process])])
    assert "  unknown pages are dirty;" in components(output)["boot.art"]


def test_a_json_report_is_refused(both):
    read_back = report_from_json(json.loads(render("json", [both])), "report.json")
    with pytest.raises(UsageError, match="needs a process or a snapshot"):
        render("upstream", [read_back])
