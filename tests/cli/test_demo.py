from pytest_imgdiag.workflows.demo import SNAPSHOT
from tests.support.command import imgdiag, imgdiag_json


def test_one_process_passes_and_the_other_shows_the_regression(tmp_path):
    done = imgdiag("demo", cwd=tmp_path)
    assert (done.returncode, done.stderr) == (0, "")
    good, regressed = done.stdout.split('== The process "regressed"')
    assert "Within budget" in good
    assert "FAILED" not in good
    for text in ("Over budget", "fixture.Counters.regressed", "fixture.Table.BIG"):
        assert text in regressed


def test_the_recording_is_small_and_names_only_its_neutral_folder():
    assert SNAPSHOT.stat().st_size < 3_000_000
    document = imgdiag_json("demo")
    assert [process["name"] for process in document["processes"]] == ["good", "regressed"]
    (image,) = document["images"].values()
    assert {each["path"][:14] for each in image["components"].values()} == {"/opt/host-art/"}
