import json
import shutil

import pytest

from pytest_imgdiag.workflows.flags import TARGET_FLAGS
from tests.support.project import GOOD, IDS, REGRESSED

INI = "[pytest]\nimgdiag_snapshot = a.imgsnap\nimgdiag_name = regressed\n"


def test_an_unrelated_run_loads_nothing_heavy(pytester):
    pytester.makepyfile(
        """
        import sys, pytest

        @pytest.mark.imgdiag_budget(dirty_pages=0)
        def test_marker(): pass
        def test_target(imgdiag_target): pass
        def test_report(imgdiag_report): pass
        def test_thresholds(imgdiag_thresholds): pass
        def test_meter(imgdiag): pass

        def test_modules():
            assert not {"numpy", "yaml", "adbutils", "click", "rich"} & set(sys.modules)
            assert len([name for name in sys.modules if name.startswith("pytest_imgdiag")]) <= 9
        """
    )
    pytester.mkdir("thresholds").joinpath("broken.yaml").write_text("[")
    result = pytester.runpytest_subprocess("-rs", "--strict-markers")
    result.assert_outcomes(passed=1, skipped=5)
    result.stdout.fnmatch_lines(["SKIPPED*imgdiag has no target; give --imgdiag-pid*"])


def test_every_target_flag_has_an_option_and_an_ini_key(project):
    text = project.run("--help").text
    for flag in TARGET_FLAGS:
        assert f"--imgdiag-{flag.name}" in text
        assert f"  imgdiag_{flag.name.replace('-', '_')} (" in text


def test_ini_paths_start_at_the_ini_file_and_flags_where_they_are_typed(project, monkeypatch):
    project.write("pytest.ini", f"{INI}imgdiag_thresholds = thresholds/app.yaml")
    project.write("sub/loose.yaml", "totals: {dirty_pages: 99}")
    monkeypatch.chdir("sub")
    project.run().assert_outcomes(failed=2)
    assert project.run("--imgdiag-thresholds=loose.yaml").ran == [
        "sub/loose.yaml::dirty_pages[totals]"
    ]


def test_a_typed_selection_replaces_that_of_the_ini_file(project):
    project.write("pytest.ini", "[pytest]\nimgdiag_snapshot = a.imgsnap\nimgdiag_all = true")
    project.run("--imgdiag-name=good").assert_outcomes(passed=2)


def test_a_bad_ini_value_is_a_usage_error(project):
    project.write("pytest.ini", f"{INI}imgdiag_pause = perhaps")
    result = project.run()
    assert result.ret == pytest.ExitCode.USAGE_ERROR
    assert "imgdiag_pause" in result.text


def test_thresholds_are_found_when_a_flags_value_moves_the_rootdir(project, tmp_path_factory):
    (project.path / "pytest.ini").unlink()
    elsewhere = tmp_path_factory.mktemp("elsewhere")
    (elsewhere / "pytest.ini").touch()
    snapshot = shutil.copy("a.imgsnap", elsewhere)
    project.run("--imgdiag-snapshot", snapshot).assert_outcomes(failed=2)


def test_reports_are_written_and_the_step_summary_is_added_to(project, monkeypatch):
    summary = project.write("summary.md", "earlier step\n")
    monkeypatch.setenv("GITHUB_STEP_SUMMARY", str(summary))
    flags = ["--imgdiag-json=r.json", "--imgdiag-html=r.html", "--imgdiag-markdown=r.md"]
    project.run(*REGRESSED, *flags).assert_outcomes(failed=2)
    document = json.loads((project.path / "r.json").read_text())
    assert [process["name"] for process in document["processes"]] == ["regressed"]
    assert [verdict["outcome"] for verdict in document["verdicts"]] == ["failed", "failed"]
    assert "fixture.Counters.regressed" in (project.path / "r.html").read_text()
    markdown = (project.path / "r.md").read_text()
    assert summary.read_text().startswith(f"earlier step\n\n{markdown}")


def test_reports_of_an_unmeasurable_target_replace_the_earlier_ones(project):
    paths = [project.write(f"r.{kind}", "all passed") for kind in ("json", "html", "markdown")]
    project.run("--imgdiag-pid=4194304", *(f"--imgdiag-{p.suffix[1:]}={p}" for p in paths))
    for path in paths:
        assert "does not exist" in path.read_text()


def test_a_report_that_cannot_be_written_fails_the_run(project):
    result = project.run(*GOOD, "--imgdiag-json=a.imgsnap/r.json")
    assert (result.ret, result.ran) == (pytest.ExitCode.USAGE_ERROR, IDS)
    assert "cannot write" in result.text


def test_a_recorded_release_is_the_baseline_of_the_next(project):
    history = "--imgdiag-history=history"
    assert project.run(*GOOD, history, "--imgdiag-record=14.10").ret == 0
    project.write("thresholds/app.yaml", "totals: {dirty_pages: {growth: 5%}}")
    project.run(*GOOD, history, "--imgdiag-baseline=14.10").assert_outcomes(passed=1)
    project.write(
        "conftest.py", "def pytest_imgdiag_report(report): report.processes[0].name = 'good'"
    )
    project.run(*REGRESSED, history, "--imgdiag-baseline=14.10").assert_outcomes(failed=1)
    project.run(*GOOD, history, "--imgdiag-baseline=14.1").assert_outcomes(errors=1)


def test_update_tightens_in_place_and_keeps_the_rules_that_did_not_run(project):
    text = (
        "# ours\nfields:\n  fixture.Counters.hits: {dirty_objects: 7}\ntotals: {dirty_methods: 0}\n"
    )
    path = project.write("thresholds/app.yaml", text)
    assert project.run(*GOOD, "--imgdiag-update", "-k", "fields").ret == 0
    assert path.read_text() == text.replace("7", "1")


def test_nothing_is_updated_or_recorded_unless_every_target_was_measured(project):
    path = project.write("thresholds/app.yaml", "totals: {dirty_pages: 900}")
    flags = ["--imgdiag-update", "--imgdiag-record=1", "--imgdiag-history=history"]
    result = project.run(*GOOD, "--imgdiag-snapshot=absent", *flags)
    assert result.ret == 1
    assert "no limit was changed" in result.text
    assert path.read_text() == "totals: {dirty_pages: 900}"
    assert not (project.path / "history").exists()
