import shutil

import pytest
from click.testing import CliRunner

from pytest_imgdiag.cli.main import main
from pytest_imgdiag.errors import UsageError
from pytest_imgdiag.history.folder import load_history
from pytest_imgdiag.tools.demo import SNAPSHOT
from pytest_imgdiag.workflows.recording import check_recording


def record(history, release, *flags):
    arguments = [f"--snapshot={SNAPSHOT}", f"--history={history}", f"--release={release}", *flags]
    done = CliRunner().invoke(main, ["record", *arguments])
    assert done.exit_code == 0
    return done


def test_replace_removes_only_the_runs_that_record_wrote_there(tmp_path):
    for release in "1", "1", "2":
        record(tmp_path, release)
    whole, damaged, other = sorted(tmp_path.rglob("*.json"))
    folder = whole.parent
    damaged.write_text("{")
    (folder / "notes.json").write_text('{"ticket": 7}')
    shutil.copy(whole, folder / "golden.json")
    shutil.copy(other, folder)
    done = record(tmp_path, "1", "--replace")
    kept = {"notes.json", "golden.json", other.name}
    (new,) = {path.name for path in folder.iterdir()} ^ kept
    assert new in done.stdout
    assert all(f"{name} stays" in done.stderr for name in kept)


def test_a_run_is_never_recorded_into_its_own_baseline():
    with pytest.raises(UsageError, match="--imgdiag-record and --imgdiag-baseline both name"):
        check_recording("1", "1", "--imgdiag-")


@pytest.mark.parametrize("spelling", ["V1", "v1 ", "v1/", "./v1", "%761", "v1.0"])
def test_another_spelling_is_another_release_and_cannot_shift_the_baseline(tmp_path, spelling):
    check_recording(spelling, "v1")
    record(tmp_path, "v1")
    record(tmp_path, spelling)
    assert len(load_history(tmp_path).runs_of("v1")) == 1
