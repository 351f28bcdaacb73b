import re
from contextlib import suppress
from itertools import count

from pytest_imgdiag import BadFileError
from pytest_imgdiag.snapshot.archive import ArchiveReader
from pytest_imgdiag.tools.demo import SNAPSHOT
from tests.support.command import imgdiag, imgdiag_json


def test_one_process_passes_and_the_other_shows_the_regression(tmp_path):
    done = imgdiag("demo", cwd=tmp_path)
    assert (done.returncode, done.stderr) == (0, "")
    good, regressed = done.stdout.split('== The process "regressed"')
    assert "Within budget" in good
    assert "FAILED" not in good
    for text in ("Over budget", "fixture.Counters.regressed", "fixture.Table.BIG"):
        assert text in regressed


def test_the_other_formats_hold_both_processes():
    assert [process["name"] for process in imgdiag_json("demo")["processes"]] == [
        "good",
        "regressed",
    ]


def test_the_recording_is_small_and_names_no_folder_of_the_machine_that_made_it():
    assert SNAPSHOT.stat().st_size < 3_000_000
    archive, folders = ArchiveReader(SNAPSHOT), set()
    with suppress(BadFileError):
        for number in count():
            folders.update(
                re.findall(rb"/(?:home|opt|root|tmp|work)/[\w.-]+", archive.member(number))
            )
    assert folders == {b"/opt/host-art"}
