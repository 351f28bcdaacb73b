"""From a changed field to the lines that store to it, with no trace."""

import json
import shutil
import zipfile
from importlib.resources import files
from xml.etree import ElementTree

import jsonschema
import pytest

from pytest_imgdiag import attach, check, load_thresholds
from pytest_imgdiag.capture.targets.local import LocalTarget
from pytest_imgdiag.dex.field_accesses import FieldAccess
from pytest_imgdiag.errors import MeasurementError
from pytest_imgdiag.metrics.candidates import by_method, candidates_for, describe_candidates
from pytest_imgdiag.metrics.findings import Writer
from pytest_imgdiag.metrics.from_json import report_from_json
from pytest_imgdiag.metrics.process_report import writes_in
from pytest_imgdiag.reports.formats import render
from pytest_imgdiag.snapshot.trace import Frame
from pytest_imgdiag.workflows.store_search import code_files
from tests.budgets.reports import DEMO
from tests.support.command import imgdiag, imgdiag_json

FIELD = "fixture.Counters.regressed"


@pytest.fixture(scope="module")
def line(art14):
    source = (art14.root / "src/workload/Tasks.java").read_text().splitlines()
    (number,) = (n for n, text in enumerate(source, 1) if "Counters.regressed =" in text)
    return number


@pytest.fixture(scope="module")
def candidate(line):
    return f"candidate: Tasks.regress (Tasks.java:{line})"


@pytest.fixture(scope="module")
def child(art14):
    with art14.zygote("regress") as zygote:
        yield zygote.children[0]


def rules(folder, limit):
    (folder / "rules.yaml").write_text(f"fields: {{{FIELD}: {{dirty_objects: {limit}}}}}")
    return folder / "rules.yaml"


def test_a_failure_leads_to_the_line_in_every_format(child, candidate, line, tmp_path, monkeypatch):
    junit, summary = tmp_path / "junit.xml", tmp_path / "summary.md"
    monkeypatch.setenv("GITHUB_STEP_SUMMARY", str(summary))
    arguments = ["--thresholds", rules(tmp_path, 0), "--junit", junit, "--format=json"]
    done = imgdiag("check", "--pid", child, *arguments)
    assert done.returncode == 1
    document = json.loads(done.stdout)
    assert candidate in document["verdicts"][0]["details"]
    assert candidate in ElementTree.parse(junit).find(".//failure").text
    assert candidate in summary.read_text()
    ((field, stores),) = document["processes"][0]["candidates"].items()
    assert field == FIELD
    assert [store["method"] for store in stores] == ["Tasks.regress", "fixture.Counters.<clinit>"]
    assert (stores[0]["source_file"], stores[0]["line"]) == ("Tasks.java", line)
    assert stores[0]["dex"].endswith("/workload.jar!classes.dex")
    schema = files("pytest_imgdiag").joinpath("schemas/report.schema.json").read_text()
    jsonschema.validate(document, json.loads(schema))
    assert candidate in render("text", [report_from_json(document, "a")], detail=True)


@pytest.mark.parametrize("output_format", ["text", "markdown"])
def test_a_report_shows_them(child, candidate, output_format):
    done = imgdiag("report", "--pid", child, "--detail", "--format", output_format)
    assert candidate in done.stdout


def test_every_rule_lists_them_in_one_order(child):
    with attach(child) as attachment:
        (process,) = attachment.report().processes
        writes = list(writes_in(process.objects))
        lines = describe_candidates(process, writes, whole=True)
        assert len(lines) > 1
        assert describe_candidates(process, writes[::-1], whole=True) == lines


def test_advice_names_the_line_to_change(child):
    actions = imgdiag_json("advise", "--pid", child)["actions"]
    action = next(each for each in actions if each["description"].count("fixture.Slots$"))
    (place,) = action["candidates"]
    assert place.startswith("fixture.Slots.touch (Slots.java:")
    assert action["description"].endswith(f", perhaps in {place}")


@pytest.mark.parametrize("limit", ["1", "{warn: 0}"])
def test_a_run_that_passes_reads_no_code(child, tmp_path, monkeypatch, limit):
    with attach(child) as attachment:
        report = attachment.report()
        monkeypatch.setattr(LocalTarget, "read", lambda *_: pytest.fail("it read the target"))
        verdicts = check(report, load_thresholds(rules(tmp_path, limit)))
        assert verdicts[0].ok
        for output_format in ("text", "json", "markdown", "html"):
            assert "Tasks.java" not in render(output_format, [report], verdicts)
    # Nor is a target read once it is closed.
    assert report.to_json(detail=True)["processes"][0]["candidates"] == {}


def test_losing_the_target_changes_no_verdict(child, tmp_path, monkeypatch):
    def lost(*_):
        raise MeasurementError("the device is offline")

    with attach(child) as attachment:
        report = attachment.report()
        monkeypatch.setattr(LocalTarget, "read", lost)
        (verdict,) = check(report, load_thresholds(rules(tmp_path, 0)))
    assert verdict.outcome == "failed"
    assert report.warnings == ["candidates may be missing: the device is offline"]


def test_a_snapshot_has_no_code_and_takes_it_from_the_sysroot(art14, line):
    arguments = ["report", "--snapshot", DEMO, "--name=regressed", "--detail"]
    assert imgdiag_json(*arguments)["processes"][0]["candidates"] == {}
    found = imgdiag_json(*arguments, "--sysroot", art14.root / "framework")["processes"][0]
    assert [(s["method"], s["line"]) for s in found["candidates"][FIELD][:1]] == [
        ("Tasks.regress", line)
    ]
    assert "int[].[]" not in found["candidates"]


def test_damaged_and_foreign_jars_are_warnings(art14, candidate, tmp_path):
    (tmp_path / "broken.apk").write_bytes(b"PK\3\4 and no more")
    shutil.copy(art14.root / "framework/workload.jar", tmp_path / "fixture.jar")
    with zipfile.ZipFile(tmp_path / "app.apk", "w") as apk:
        apk.writestr(
            "classes.dex", zipfile.Path(tmp_path / "fixture.jar", "classes.dex").read_bytes()
        )
    done = imgdiag("report", "--snapshot", DEMO, "--detail", "--sysroot", tmp_path)
    assert done.returncode == 0
    assert candidate in done.stdout
    assert "broken.apk is a truncated or damaged zip" in done.stderr
    assert "fixture.jar is from another build" in done.stderr


def test_the_files_behind_mappings():
    app = "/data/app/~~a==/b-c==/base.apk"
    names = [
        f"[anon:dalvik-classes2.dex extracted in memory from {app}!classes2.dex]",
        f"[anon:dalvik-classes.dex extracted in memory from {app}]",
        "/dev/ashmem/dalvik-classes.dex extracted in memory from /system/app/A.apk",
        "/system/framework/framework.jar!classes2.dex",
        "/system/framework/framework-res.apk",
        "/data/dalvik-cache/arm64/system@app@A.apk@classes.dex",
        "/product/overlay/Theme.apk",
        "/system/framework/arm64/boot.oat",
    ]
    assert code_files(names) == [app, "/system/app/A.apk", "/system/framework/framework.jar"]


def test_a_write_with_a_stack_needs_none(art14):
    with attach(snapshot=DEMO, name="regressed", sysroot=art14.root / "framework") as attachment:
        process = attachment.report().process()
    ((dirty, change),) = process.writes_by_field[FIELD]
    (page,) = (page for page in process.pages if page.page == change.page)
    page.writer = Writer("process", address=dirty.address + change.offset, field=FIELD)
    assert candidates_for(process, (dirty, change))
    page.writer.stack = [Frame("Tasks.regress", "workload.jar", True)]
    assert not candidates_for(process, (dirty, change))


def test_a_write_inside_a_library_leads_to_the_code_that_uses_its_holder(apps14):
    with apps14.zygote("-Doops=put", "Mail,Bank") as zygote, attach(zygote.children[0]) as target:
        process = target.report().process()

        def methods(holder):
            writes = [w for w in writes_in(process.objects) if w[0].holder.name == holder]
            return [line.split()[1] for line in describe_candidates(process, writes, whole=True)]

        assert methods("acme.Config.PROPS") == ["Oops.maybe"]
        assert "Bank.main" in methods("acme.Config.DEFAULT")
        lines = describe_candidates(process, writes_in(process.objects), whole=True)
        assert len({line.split()[1] for line in lines}) == len(lines) > 5


def test_a_method_has_one_line_for_all_its_accesses():
    accesses = [FieldAccess("a.B.f", "B.java", line, "a.jar") for line in (9, 3, 5, 7, 3)]
    stripped = FieldAccess("a.C.g", None, None, "/system/a.jar!classes.dex")
    assert by_method([*accesses, stripped]) == [
        "a.B.f (B.java:3, 5, 7, and 1 more)",
        "a.C.g (a.jar!classes.dex)",
    ]
