import re
import subprocess
import sys
from dataclasses import replace

import pytest

from pytest_imgdiag.cli.output import warn_of_problems
from pytest_imgdiag.errors import UsageError
from pytest_imgdiag.reports.formats import render
from pytest_imgdiag.snapshot.model import GoneProcess
from pytest_imgdiag.table import table
from pytest_imgdiag.text import printable
from tests.reports.builders import (
    AWKWARD,
    awkward_report,
    crowded_report,
    dirty_object,
    process,
    read_back,
    report,
    verdict,
)


def test_table_aligns_numbers_right_and_counts_the_rest():
    rows = [["a\n", 1200, 0.5], ["bcd", None, 10.0], ["e", 1, 1.0]]
    assert table(["Name", "N", "Share"], rows, limit=2) == [
        "Name      N  Share",
        "a\\n   1,200    0.5",
        "bcd       -     10",
        "... and 1 more",
    ]


def test_one_screen_says_how_much_whose_and_what_next(regression):
    text = render("text", [regression])
    assert len(text.splitlines()) <= 24
    assert re.search(r"3 processes together: \d+ dirty pages", text)
    assert re.findall(r"(child\d) \(pid", text) == ["child3", "child2", "child1"]
    assert re.search(r"Holder\n +64 KiB +60 KiB +1 +1  fixture.Table.BIG\n", text)
    assert re.search(r"Packages: fixture .*\n  Jars: fixture.jar ", text)
    assert re.search(r"What next\n.*stop writing to fixture.Table.BIG\n", text)
    assert "runtime-owned" not in text


def test_detail_starts_with_the_worst(regression):
    text = render("text", [regression], detail=True)
    assert text.index("Holder, over all") < text.index("Field, over all")
    assert re.findall(r"\d  (child\d) \(pid", text) == ["child3", "child2", "child1"]
    assert re.search(r"Bytes  Field\n +15 +16 +2 +19  int\[\]\.\[\]\n", text)
    assert "Dirty objects\n    fixture.Table.BIG (int[])\n      int [512]: 0 -> 1" in text
    assert "fixture.Counters.regressed" in text
    assert "java.lang.ThreadGroup (runtime-owned)" in text
    assert re.search(r"False-dirty pages\n    page \d+, in Objects of boot.art\n +suspect ", text)


def test_detail_has_every_write_and_the_unchanged_classes(both):
    text = render("text", [both], detail=True)
    assert "... and" not in text
    assert "static float fixture.Counters.f: 1.5 -> 3.25 (static_write)" in text
    assert "static char fixture.Counters.c: 'a' -> 'z'" in text
    assert "static boolean fixture.Counters.flag: false -> true" in text
    changes = sum(len(dirty.changes) for each in both.processes for dirty in each.objects)
    assert text.count(" -> ") == changes
    tables = re.findall(r"Class, unchanged objects\n(.*?)(?:\n\n|\Z)", text, re.DOTALL)
    for rows, name in zip(tables, ("regressed", "good"), strict=True):
        figures = [row.replace(",", "").split() for row in rows.splitlines()]
        totals = both.process(name).totals
        assert sum(int(row[0]) for row in figures) == totals["false_dirty_objects"]
        assert sum(int(row[2]) for row in figures) == totals["clean_objects"]


def test_methods_app_images_and_zygotes_are_shown(recorded_report, regression):
    jit = render("text", [recorded_report("recordings-14/g-jit-zygote")], detail=True)
    assert re.search(r"Integer.toUnsignedString0\(int, int\)\n.*entry_point.*\(jit\)", jit)
    assert "App image " in render("text", [recorded_report("recordings-14/i-app-image")])
    assert "against its image" in render("text", [regression], zygotes=True)
    assert "against its image" not in render("text", [regression])


@pytest.mark.parametrize("output_format", ["text", "markdown", "csv"])
def test_a_report_read_back_from_json_gives_the_same_ranking(both, output_format):
    def ranking(measured):
        return re.findall(r"(?:fixture|java)\.[\w$.]+", render(output_format, [measured]))

    assert ranking(read_back(both)) == ranking(both) != []


def test_runtime_owned_objects_come_last():
    owned = dirty_object("a.Daemon.thread", 1, path="a.Daemon.INSTANCE", runtime_owned=True)
    shared = [dirty_object("a.B.x", 2, path="a.B.ONE"), dirty_object("a.B.x", 2, 1, path="a.B.TWO")]
    text = render("text", [report(process("app", [owned, *shared]))], detail=True)
    assert text.index("a.B.TWO") < text.index("a.Daemon.INSTANCE (a.Daemon), runtime-owned")


@pytest.mark.parametrize("output_format", ["text", "markdown", "html"])
def test_null_metrics_warnings_and_gone_processes_are_said(output_format):
    blind, other = process("app", []), process("other", [], 101)
    blind.totals |= {"dirty_pages": None, "dirty_bytes": None}
    blind.unavailable = dict.fromkeys(["dirty_pages", "dirty_bytes"], "no frame numbers")
    gone = [GoneProcess(7, "brief", "it exited")]
    text = render(output_format, [report(blind, other, gone=gone, warnings=["a dex is missing"])])
    assert "not measured: dirty_pages, dirty_bytes: no frame numbers (in app, pid 100)" in text
    assert "brief (pid 7) is gone: it exited" in text
    assert "a dex is missing" in text
    assert not re.search(r"\b0 dirty pages", text)


@pytest.mark.parametrize("output_format", ["csv", "metrics", "upstream"])
def test_a_format_without_warnings_has_them_on_standard_error(output_format, capsys):
    reports = [report(target="A"), report(target="B", warnings=["a dex is missing"])]
    doubted = replace(verdict("passed"), warnings=["the baseline is much older"])
    warn_of_problems(reports, output_format, [doubted])
    assert capsys.readouterr().err.splitlines() == [
        "imgdiag: warning: B: a dex is missing",
        "imgdiag: warning: the baseline is much older",
    ]


def test_200_processes_stay_short():
    assert len(render("text", [crowded_report(objects=40)]).splitlines()) <= 24


def test_verdicts_come_gravest_first_and_end_in_a_tally():
    verdicts = [verdict("passed"), verdict("failed", details="a.B.x\na.B.y"), verdict("error")]
    assert render("text", [], verdicts) == (
        "ERROR: dirty_objects[classes:a.B]: error\n\n"
        "FAILED: dirty_objects[classes:a.B]: failed\n  a.B.x\n  a.B.y\n\n"
        "Over budget, and could not measure everything. "
        "3 rules: 1 in error, 1 failed, 1 passed.\n"
    )


def test_verdicts_of_several_targets_name_them():
    text = render("text", [], [verdict("passed", target="A"), verdict("failed", target="B")])
    assert text.startswith("FAILED on B: ")


@pytest.mark.parametrize("text", AWKWARD, ids=range(len(AWKWARD)))
def test_a_targets_text_cannot_drive_the_terminal(text):
    reports = [awkward_report(text, 2)]
    detailed = render("text", reports, [verdict("failed", text)], detail=True)
    for output in (detailed, render("text", reports)):
        assert all(line.isprintable() for line in output.split("\n"))
        assert f"{printable(text)} (pid 100" in output


def test_an_unknown_format_is_refused():
    with pytest.raises(UsageError, match="choose from text, json"):
        render("yaml", [])


def test_text_and_json_load_no_heavy_library():
    code = (
        "import sys; from pytest_imgdiag.reports.formats import render;"
        "render('text', []); render('json', []);"
        "print(*{'rich', 'jinja2', 'yaml'} & sys.modules.keys())"
    )
    assert subprocess.check_output([sys.executable, "-c", code]) == b"\n"
