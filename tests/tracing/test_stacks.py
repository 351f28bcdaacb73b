"""Stacks in each format. The processes are live, and simpleperf's output is a recording."""

import json
import re
from importlib.resources import files

import jsonschema
import pytest

from pytest_imgdiag import Frame, Writer, attach, save_snapshot
from pytest_imgdiag.metrics.from_json import report_from_json
from pytest_imgdiag.metrics.stacks import caller_of, describe_stack
from tests.support.command import imgdiag, imgdiag_json
from tests.support.project import junit_cases
from tests.support.tracing import (
    RECORDED_TASKS,
    assert_explains_known_and_sync12,
    java_names,
    recorded_zygote,
    replaying_simpleperf,
    snapshot_with_stacks,
    trace_children,
    writer_at,
)

KNOWN = "in Tasks.known <- Tasks.run <- Tasks.runAll <- Zygote.spawn <- Zygote.main"
BUDGET = "totals: {false_dirty_pages: 0}\nfields:\n  fixture.Counters.hits: {dirty_objects: 0}\n"


@pytest.fixture(scope="module")
def traced(as_root, apps14, tmp_path_factory):
    folder = tmp_path_factory.mktemp("stacks")
    save_snapshot(snapshot_with_stacks(apps14, folder), folder / "traced.imgsnap")
    return f"--snapshot={folder / 'traced.imgsnap'}"


def stripped_lines(text):
    return "\n".join(line.strip() for line in text.replace("&lt;", "<").splitlines())


def test_json_has_the_stacks_and_ranks_the_callers(traced):
    report = imgdiag_json("report", traced)
    assert_explains_known_and_sync12(report)
    known, more = report["processes"]
    assert java_names(writer_at(known, "fixture.Table.RESTORED"))[0] == "Tasks.known"
    assert java_names(writer_at(more, "java.lang.Math"))[0] == "More.main"
    assert list(report["device_wide"]["callers"].items())[:2] == [
        ("More.main", {"processes": 1, "dirty_pages": 10, "dirty_bytes": 10 * 4096}),
        ("Tasks.known", {"processes": 1, "dirty_pages": 3, "dirty_bytes": 3 * 4096}),
    ]
    schema = json.loads((files("pytest_imgdiag") / "schemas/report.schema.json").read_text())
    jsonschema.validate(report, schema)
    assert report_from_json(report, "report.json").to_json() == report


def test_advice_names_the_writers_of_false_dirty_pages(traced):
    advice = imgdiag_json("advise", traced)
    assert advice["unexplained_pages"] == 0
    actions = {action["holder"]: action for action in advice["actions"]}
    locked, restored = actions["java.lang.Boolean.FALSE"], actions["fixture.Table.RESTORED"]
    assert locked["description"].endswith("stop locking java.lang.Boolean.FALSE, in More.main")
    assert (restored["sole_bytes"], restored["callers"]) == (4096, {"Tasks.known": 1})
    assert "First to write: More.main 40 KiB, Tasks.known" in imgdiag("report", traced).stdout


@pytest.mark.parametrize("form", ["--detail", "--format=markdown"])
def test_a_report_shows_the_stacks_without_native_frames(traced, form):
    text = stripped_lines(imgdiag("report", traced, form).stdout)
    assert f"page 788, written back: fixture.Table.RESTORED[1024]\n{KNOWN}\n" in text
    assert text.index("Caller, first to write a page") < text.index("More.main")
    assert not [line for line in text.split("\n") if "libart.so" in line and "pointer" not in line]
    assert "art::ArtMethod::Invoke" not in text


@pytest.mark.parametrize("form", ["text", "markdown", "junit"])
def test_a_failure_shows_the_stack_with_each_culprit(traced, tmp_path, form):
    (tmp_path / "app.yaml").write_text(BUDGET)
    flags = ["--junit", tmp_path / "out.xml"] if form == "junit" else ["--format", form]
    done = imgdiag("check", traced, "--thresholds", tmp_path / "app.yaml", *flags)
    assert done.returncode == 1
    text = done.stdout
    if form == "junit":
        text = "\n".join(text for _, text in junit_cases(tmp_path / "out.xml").values())
    # A culprit's processes stand between it and its stack.
    text = re.sub(r"(?m)^\d+ pages? in .*\n", "", stripped_lines(text))
    assert re.search(
        rf"hits was written: 1 -> 1001.*\n{re.escape(KNOWN)}\n", text.replace("&gt;", ">")
    )
    assert "locked and released: java.lang.Boolean.FALSE\nin More.main" in text
    assert "suspects" not in text


def test_a_change_that_was_not_first_on_its_page_gets_no_stack(traced):
    process = attach(snapshot=traced.partition("=")[2]).report().processes[0]
    (hits,), (total,) = (
        process.writes_by_field[f"fixture.Counters.{n}"] for n in ("hits", "total")
    )
    assert hits[1].page == total[1].page
    assert (caller_of(process.writer_of(hits)), process.writer_of(total)) == ("Tasks.known", None)


def test_the_user_hears_of_lost_samples(as_root, apps14, tmp_path):
    program = replaying_simpleperf(tmp_path, "simpleperf-12")
    with program.open("a") as script:
        script.write("print('Samples recorded: 9. Samples lost: 1,204.', file=sys.stderr)\n")
    with (
        recorded_zygote(apps14) as zygote,
        attach(children_of=zygote.pid, simpleperf=program) as target,
        target.trace() as traced,
    ):
        for tasks in RECORDED_TASKS:
            zygote.fork(tasks)
    for process in traced.report.processes:
        assert process.trace == ("simpleperf", 1204)
        assert "simpleperf lost 1,204 samples" in process.warnings[0]


def test_a_process_whose_fork_was_not_recorded_says_so(as_root, apps14, tmp_path):
    with recorded_zygote(apps14) as zygote:
        program = replaying_simpleperf(tmp_path)
        report = trace_children(zygote, *RECORDED_TASKS, "idle", simpleperf=program).report
    unseen = report.processes[2]
    assert (unseen.trace, {page.writer for page in unseen.pages}) == (None, {None})
    assert "did not record its fork" in unseen.warnings[0]


def test_a_deep_stack_is_cut_but_keeps_the_apps_frame():
    native = Frame("art::Monitor::MonitorEnter", "/apex/com.android.art/lib64/libart.so", False)
    boot = [Frame(f"b{n}", "/system/framework/arm64/boot.oat", True) for n in range(10)]
    app = [Frame(name, "/data/app/x/base.apk", True) for name in ("Main.own", "Main.outer")]
    writer = Writer("process", stack=[native, *boot, native, *app])
    shown = " <- ".join(f"b{n}" for n in range(8))
    assert describe_stack(writer) == [f"in {shown} <- ... <- Main.own <- ..."]
    assert describe_stack(writer, whole=True) == [
        f"in {shown} <- b8 <- b9 <- Main.own <- Main.outer"
    ]
    assert describe_stack(Writer("zygote", stack=[native])) == [f"in {native.name} (the zygote)"]
    assert describe_stack(Writer("process")) == []
