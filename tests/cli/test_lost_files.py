"""No output replaces an input or another output, and no stale result outlives a failed run."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import click
import pytest
from click.testing import CliRunner

from pytest_imgdiag.cli.guard import FileParameter
from pytest_imgdiag.cli.main import main
from pytest_imgdiag.tools.demo import SNAPSHOT
from tests.support.project import BUDGET

CHECK = "check --snapshot run.imgsnap --name good"
FORMATS = ["text", "json", "markdown", "csv", "metrics", "html"]


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("GITHUB_STEP_SUMMARY", raising=False)
    shutil.copy(SNAPSHOT, "run.imgsnap")
    Path("thresholds").mkdir()
    Path("thresholds/app.yaml").write_text("extend: ../base.txt\n")
    Path("base.txt").write_text(BUDGET)
    Path("bad.yaml").write_text("totls: 1\n")
    Path("dex.yaml").write_text("dex: {app.jar: {profile: hot.txt, totals: {bytes: 1 MiB}}}\n")
    Path("app.jar").write_bytes(b"PK\3\4 and so on")
    Path("boot.art").write_bytes(b"art\n108\0")
    Path("a.hprof").write_bytes(b"JAVA PROFILE 1.0.3\0")
    Path("hot.txt").write_text("Ljava/lang/Object;\n")
    Path("soft").symlink_to("base.txt")
    os.link("run.imgsnap", "hard")
    return tmp_path


def run(line):
    return CliRunner().invoke(main, line.split(), catch_exceptions=False)


def shell(line):
    command = f'imgdiag() {{ "$0" -m pytest_imgdiag "$@"; }}; {line}'
    return subprocess.run(["bash", "-c", command, sys.executable], capture_output=True, text=True)


def contents():
    return {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}


def assert_refused(line, message):
    before = contents()
    done = run(line)
    assert contents() == before
    assert done.exit_code == 2
    assert message in done.stderr


@pytest.mark.parametrize(
    "line",
    [
        *(
            f"{CHECK} {flag} {path}"
            for flag in ("--junit", "-o")
            for path in ("thresholds/app.yaml", "thresholds/new.yml", "base.txt", "soft", "hard")
        ),
        f"{CHECK} --thresholds base.txt --junit thresholds/../base.txt",
        "check --snapshot missing --thresholds base.txt --thresholds dex.yaml --junit app.jar",
        "check --snapshot missing --thresholds base.txt --thresholds dex.yaml --junit hot.txt",
        "check --snapshot missing --sysroot . --junit boot.art",
        "report --snapshot run.imgsnap -o run.imgsnap",
        "capture --snapshot run.imgsnap --name good -o hard",
        "doctor --snapshot run.imgsnap -o hard",
        "compare run.imgsnap run.imgsnap -o hard",
        "inspect . -o boot.art",
        "budgets init --snapshot run.imgsnap --force -o hard",
        "budgets lint -o thresholds/app.yaml",
        "budgets tighten --snapshot run.imgsnap -o base.txt",
        "record --snapshot run.imgsnap --release 1 --history h -o hard",
        "heap histogram --hprof a.hprof -o a.hprof",
        "heap object x --snapshot run.imgsnap -o hard",
        "dirty-list --snapshot run.imgsnap -o hard",
        "dirty-list --lint hot.txt -o hot.txt",
        "dex sections app.jar -o app.jar",
        "dex layout app.jar --profile hot.txt -o hot.txt",
        "dex resident --snapshot run.imgsnap -o hard",
        "--image-diff-pid 4194304 --output boot.art",
    ],
)
def test_no_output_replaces_an_input(line):
    assert_refused(line, "would replace")


@pytest.mark.parametrize(
    "line",
    [
        "history",
        "compare 1 1",
        f"{CHECK} --baseline 1",
        "record --snapshot run.imgsnap --release 2",
    ],
)
def test_no_output_replaces_a_recorded_run(line):
    run("record --snapshot run.imgsnap --release 1 --history h")
    (stored,) = Path("h").rglob("*.json")
    assert_refused(f"{line} --history h -o {stored}", "a run of the history")
    assert run(f"{line} --history h -o h/notes.json").exit_code == 0


def test_a_run_that_is_a_link_is_safe_though_the_gate_goes_on_after_an_error():
    run("record --snapshot run.imgsnap --release 1 --history h")
    (stored,) = Path("h").rglob("*.json")
    stored.symlink_to(stored.rename("kept.json").absolute())
    assert_refused(f"{CHECK} --history h --baseline 1 --junit kept.json", "would replace")


def test_two_outputs_are_never_one_file():
    Path("link").symlink_to("out")
    assert_refused(f"{CHECK} --junit link -o ./out", "the same file")
    assert run(f"{CHECK} --junit /dev/null -o /dev/null").exit_code == 0


def test_the_step_summary_is_an_output_too(monkeypatch):
    monkeypatch.setenv("GITHUB_STEP_SUMMARY", "base.txt")
    assert_refused(CHECK, "would replace")
    monkeypatch.setenv("GITHUB_STEP_SUMMARY", "summary.md")
    assert run(CHECK).exit_code == 0
    assert_refused(f"{CHECK} -o summary.md", "the same file")


@pytest.mark.parametrize("flags", ["--help", "-h", "--format xml --help", "--bogus --help"])
def test_help_removes_nothing(flags):
    run(f"{CHECK} --junit out.xml -o out.txt")
    before = contents()
    run(f"check --junit out.xml -o out.txt {flags}")
    assert contents() == before


@pytest.mark.parametrize("output_format", FORMATS)
@pytest.mark.parametrize("fault", ["--thresholds bad.yaml", "--format xml", "--bogus", "--pid x"])
def test_a_failed_run_leaves_no_passing_result(output_format, fault):
    before = contents()
    outputs = f"--format {output_format} --junit out.xml -o out"
    assert run(f"{CHECK} {outputs}").exit_code == 0
    assert run(f"{CHECK} {fault} {outputs.partition(output_format)[2]}").exit_code == 2
    assert contents() == before


@pytest.mark.parametrize("output_format", FORMATS)
def test_a_result_without_a_report_goes_too(output_format):
    run(f"check --snapshot missing --format {output_format} -o out")
    assert Path("out").exists()
    run("check --bogus -o out")
    assert not Path("out").exists()


@pytest.mark.parametrize("fault", ["--thresholds bad.yaml --thresholds thresholds", "--bogus"])
def test_what_is_no_result_stays_though_the_run_never_reached_it(fault):
    assert_refused(f"{CHECK} {fault} --junit base.txt -o hot.txt", "rror")


def test_a_path_to_an_open_file_adds_to_it():
    Path("link").symlink_to("/dev/stdout")
    Path("log").write_text("<testsuites/>\n")
    done = shell(
        f"set -e; imgdiag {CHECK} -o /dev/stdout --junit /proc/self/fd/3 >>log 3>>log;"
        f"imgdiag {CHECK} -o link --junit /dev/stderr >>log 2>&1;"
        "imgdiag budgets init --snapshot run.imgsnap -o /dev/stdout >>log;"
        f"{{ echo first; imgdiag {CHECK} -o /dev/fd/1; echo last; }} >new"
    )
    assert done.returncode == 0, done.stderr
    log, new = Path("log").read_text(), Path("new").read_text()
    assert log.startswith("<testsuites/>\n")
    assert (log.count("Within budget"), log.count("</testsuites>")) == (2, 2)
    assert new.startswith("first\n")
    assert new.endswith("2 passed.\nlast\n")


@pytest.mark.parametrize("victim", ["other.imgsnap", "dex.yaml", "conftest.py"])
def test_a_report_replaces_no_input_of_other_runs(victim):
    shutil.copy(SNAPSHOT, "other.imgsnap")
    Path("conftest.py").write_text("import pytest\n")
    assert_refused(f"{CHECK} --junit {victim}", "would replace")


def test_a_snapshot_may_replace_a_snapshot():
    shutil.copy(SNAPSHOT, "other.imgsnap")
    assert run("capture --snapshot run.imgsnap --name good -o other.imgsnap").exit_code == 0
    assert Path("other.imgsnap").read_bytes() != Path("run.imgsnap").read_bytes()


@pytest.mark.parametrize("output", ["thresholds/log.yaml", "thresholds/new/log.YML"])
@pytest.mark.parametrize(
    "command",
    [
        "budgets accept --snapshot run.imgsnap --reason wanted",
        "budgets accept base.txt --snapshot run.imgsnap --reason wanted",
        f"{CHECK} --thresholds base.txt",
        "report --snapshot run.imgsnap",
        "capture --snapshot run.imgsnap",
        "demo",
    ],
)
def test_no_output_becomes_a_threshold_file_of_the_next_gate(command, output):
    assert_refused(f"{command} -o {output}", "a threshold file of thresholds")


def test_init_may_add_a_threshold_file():
    assert run("budgets init --snapshot run.imgsnap -o thresholds/more.yaml").exit_code == 0
    assert run(CHECK).exit_code == 0


def parameters(command=main):
    yield from command.params
    if isinstance(command, click.Group):
        context = click.Context(command)
        for name in command.list_commands(context):
            yield from parameters(command.get_command(context, name))


def test_every_parameter_that_takes_a_path_declares_its_role():
    takes_a_path = [
        each
        for each in parameters()
        if isinstance(each.type, click.Path)
        or (each.metavar or each.name).upper() in ("FILE", "FILES", "PATH", "DIR")
    ]
    undeclared = {each.opts[-1] for each in takes_a_path if not isinstance(each, FileParameter)}
    # One is a path on the target, and the other a path to an object.
    assert undeclared == {"--simpleperf", "--add"}
