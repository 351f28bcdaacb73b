"""A gate passes only if each selected process met a rule, and it names what it left out."""

import json

import pytest

from pytest_imgdiag import BadFileError, check, load_thresholds
from tests.budgets.reports import DEMO
from tests.support.command import imgdiag

MISS = "when: {abi: riscv64}\ntotals: {dirty_pages: 1}"
OPTIONAL_NAME = "classes: {a.B: {dirty_objects: 0, optional: true}}"
NOT_ON_OWN_FIGURES = [
    "processes: {other: {totals: {dirty_pages: 1}, optional: true}}",
    "zygote: {totals: {dirty_objects: 99999}}",
    "all_processes: {dirty_pages: 999}",
]


def gate(folder, *flags):
    return imgdiag("check", "--snapshot", DEMO, "--thresholds", folder, *flags)


@pytest.mark.parametrize("beside", [*NOT_ON_OWN_FIGURES, OPTIONAL_NAME])
def test_a_file_that_misses_is_an_error_beside_one_that_judges_nobody(
    good, write, tmp_path, beside
):
    write(MISS, "a.yaml")
    write(beside, "b.yaml")
    errors = [v for v in check(good, load_thresholds(tmp_path)) if v.outcome == "error"]
    assert len(errors) == 1
    assert "no rule judged good" in errors[0].headline
    assert "a.yaml does not apply (abi is x86_64, not riscv64)" in errors[0].headline


@pytest.mark.parametrize(
    "text", [*NOT_ON_OWN_FIGURES, "processes: {good: {totals: {dirty_pages: 99}}}"]
)
def test_a_process_that_no_rule_is_for(write, text, tmp_path):
    done = gate(write(text), "--junit", tmp_path / "out.xml")
    assert done.returncode == 3
    assert "no rule judged" in done.stdout
    assert "regressed (pid" in (tmp_path / "out.xml").read_text().partition("<error")[2]


def test_the_error_hides_no_failure(write):
    done = gate(write("processes: {good: {totals: {dirty_pages: 1}}}"))
    assert done.returncode == 3
    assert "is over the limit of 1" in done.stdout


@pytest.mark.parametrize("output_format", ["text", "markdown", "json", "html"])
def test_what_was_absent_or_skipped_is_named(write, tmp_path, output_format):
    write(MISS, "a.yaml")
    write(f"totals: {{dirty_pages: 99}}\n{NOT_ON_OWN_FIGURES[0]}\n{OPTIONAL_NAME}", "b.yaml")
    done = gate(tmp_path, "--format", output_format)
    assert done.returncode == 0
    for note in (
        "skipped 1 rule of a.yaml: abi is x86_64, not riscv64",
        "optional processes that are absent: other",
        "optional names that the image lacks: a.B",
    ):
        assert done.stdout.count(note) == 1


def test_a_process_whose_rules_are_optional_is_named(write):
    done = gate(write(OPTIONAL_NAME), "--name", "good", "--format", "json")
    (verdict,) = json.loads(done.stdout)["verdicts"]
    assert (done.returncode, verdict["outcome"]) == (0, "skipped")
    assert verdict["notes"][-1].startswith("not judged, since its rules are optional")


def test_a_folder_stands_for_its_subfolders_too(write, tmp_path):
    (tmp_path / "common").mkdir()
    (tmp_path / "pixel/9").mkdir(parents=True)
    (tmp_path / "pixel/again").symlink_to(tmp_path)
    write("when: {abi: x86_64}", "common/base.yaml")
    write("extend: ../../common/base.yaml\ntotals: {dirty_pages: 1}", "pixel/9/pro.YML")
    write("totals: {dirty_pages: 99}", "top.yaml")
    assert [file.path.name for file in load_thresholds(tmp_path).files] == ["pro.YML", "top.yaml"]
    (tmp_path / "pixel/gone.yaml").symlink_to("absent.yaml")
    with pytest.raises(BadFileError, match=r"cannot read .*gone\.yaml"):
        load_thresholds(tmp_path)
