import re
import shlex
import subprocess
import sys
from contextlib import suppress
from itertools import count

import pytest

from pytest_imgdiag import BadFileError
from pytest_imgdiag.snapshot.archive import ArchiveReader
from pytest_imgdiag.tools.demo import ACCEPTED, BUDGETS, SNAPSHOT, TRACED
from tests.support.command import imgdiag, imgdiag_json


def test_one_screen_shows_what_is_new_with_its_stack(tmp_path):
    done = imgdiag("demo", cwd=tmp_path)
    assert (done.returncode, done.stderr) == (0, "")
    lines = done.stdout.splitlines()
    assert len(lines) <= 24
    assert lines[2].strip() == "fixture.Table.BIG had 16 elements written (16 pages)"
    assert lines[3].strip().startswith("in Tasks.regress <- ")
    assert "fixture.Counters.regressed was written: 0 -> 77" in done.stdout
    assert "shop.Prices.TABLE had 4 elements written (4 pages)" in done.stdout
    assert "Over budget" in done.stdout
    assert "in good" not in done.stdout


def test_its_commands_fail_then_accept_then_pass(tmp_path):
    text = imgdiag("demo").stdout
    copy, test = text.splitlines()[-2:]
    (accept,) = re.findall("to accept: (.*)", text)
    python = f"{shlex.quote(sys.executable)} -m"
    test = f"{python} {test} -q -p no:cacheprovider"
    accept = accept.replace("imgdiag", f"{python} pytest_imgdiag", 1)
    script = f"{copy} && ! {test} && {accept} && {test}"
    done = subprocess.run(["sh", "-c", script], cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    assert "2 failed" in done.stdout


def test_its_accepted_list_is_what_init_writes(tmp_path):
    path = tmp_path / "accepted.yaml"
    imgdiag("budgets", "init", "--snapshot", TRACED, "--name", "good", "-o", path)
    assert path.read_text() == ACCEPTED.read_text()


def test_the_untraced_recording_still_meets_its_own_budgets():
    for name, status in (("good", 0), ("regressed", 1)):
        done = imgdiag("check", "--snapshot", SNAPSHOT, "--thresholds", BUDGETS, "--name", name)
        assert done.returncode == status


def test_the_other_formats_hold_both_processes():
    assert [process["name"] for process in imgdiag_json("demo")["processes"]] == [
        "good",
        "regressed",
    ]


@pytest.mark.parametrize(("path", "more"), [(SNAPSHOT, set()), (TRACED, {b"/opt/image"})])
def test_a_recording_is_small_and_names_no_folder_of_the_machine_that_made_it(path, more):
    assert path.stat().st_size < 3_000_000
    archive, folders = ArchiveReader(path), set()
    with suppress(BadFileError):
        for number in count():
            folders.update(
                re.findall(rb"/(?:home|opt|root|tmp|work)/[\w.-]+", archive.member(number))
            )
    assert folders == {b"/opt/host-art", *more}


def test_one_of_its_writes_is_in_the_zygotes_heap():
    (_, regressed) = imgdiag_json("demo")["processes"]
    assert "shop.Prices.TABLE" in regressed["spaces"]["zygote_heap"]["holders"]
