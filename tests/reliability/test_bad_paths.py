"""A path that the system refuses to look up is a bad file, wherever it is given."""

import os

import pytest
from click.testing import CliRunner

from pytest_imgdiag.cli.main import main
from tests.support.released import SNAPSHOT


@pytest.mark.parametrize("path", ["loop", "x" * 300], ids=["symlink-loop", "too-long"])
@pytest.mark.parametrize(
    "line",
    [
        "inspect {path}",
        "report --snapshot {path}",
        "report --pid {pid} --image {path}",
        "report --pid {pid} --image {path}/boot.art",
        "report --pid {pid} --sysroot {path}",
        "check --thresholds {path}",
        "check --snapshot {snapshot} --thresholds a.yaml --junit {path}",
        "budgets lint a.yaml -o {path}",
        "budgets init --snapshot {snapshot} -o {path}",
        "record --snapshot {snapshot} --release 1 --history {path}",
        "dirty-list --lint {path} -o out",
        "heap histogram --hprof {path}",
        "dex sections {path}",
    ],
)
def test_the_error_names_the_path(tmp_path, monkeypatch, line, path):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "loop").symlink_to("loop")
    (tmp_path / "a.yaml").write_text("totals: {dirty_pages: 1000}")
    words = [word.format(path=path, snapshot=SNAPSHOT, pid=os.getpid()) for word in line.split()]
    done = CliRunner().invoke(main, words, catch_exceptions=False)
    assert done.exit_code == 2
    assert path in done.stderr
