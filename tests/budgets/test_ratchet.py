"""tighten breaks no run that passed, and the command that a failure offers works."""

import re
import shlex
import subprocess
import sys
from dataclasses import replace

import pytest
import yaml

from pytest_imgdiag import load_snapshot, load_thresholds, save_snapshot
from pytest_imgdiag.budgets.authoring.drafting import draft_thresholds
from pytest_imgdiag.snapshot.model import GoneProcess
from pytest_imgdiag.workflows.budgeting import accept, tighten
from tests.budgets.reports import DEMO, with_names, with_totals
from tests.budgets.test_accepted import only, stopped, together
from tests.support.command import imgdiag

FILES = {
    "own limits": None,
    "known": "known_processes: [good, regressed]\ntotals: {dirty_pages: 99}",
    "a pattern": "known_processes: ['*']\ntotals: {dirty_pages: 99}",
    "a key": "known_processes: [regressed]\nprocesses: {'*': {totals: {dirty_pages: 99}}}",
    "no names": "totals: {dirty_pages: 99}\nfields: {fixture.Mutable.i: {dirty_objects: 5}}",
    "a sum": "totals: {dirty_objects: 999}\nall_processes: {dirty_pages: 200}",
}


def limits(path):
    return {rule.id: rule.limit.max for rule in load_thresholds(path).rules}


@pytest.mark.parametrize("text", FILES)
def test_tighten_from_one_process_leaves_the_others_passing(both, write, text):
    path = write(FILES[text] or draft_thresholds([both]))
    assert imgdiag("budgets", "tighten", path, "--snapshot", DEMO, "--name", "good").returncode == 0
    assert not stopped(both, path)


@pytest.mark.parametrize(("pages", "runs", "limit"), [(20, 1, 30), (20, 3, 26), (10, 1, 16)])
def test_a_small_gain_takes_several_runs(good, write, pages, runs, limit):
    path = write("totals: {dirty_pages: 30}")
    tighten(load_thresholds(path), [with_totals(good, dirty_pages=pages) for _ in range(runs)])
    assert limits(path) == {"dirty_pages[totals]": limit}


@pytest.mark.parametrize("is_drafted", [True, False])
def test_a_write_that_only_some_runs_make_keeps_its_entry(good, write, is_drafted):
    calm, busy = only(good), only(good, "fixture.Counters.hits")
    draft = draft_thresholds([calm, busy] if is_drafted else [calm])
    path = write(draft.replace(", unexplained_pages: 2", ""))
    accept(load_thresholds(path), [calm, busy], "now and then")
    tighten(load_thresholds(path), [calm] * 3)
    assert not stopped(busy, path)


@pytest.mark.parametrize(("runs", "is_narrowed"), [(1, False), (3, True)])
def test_an_entry_of_all_processes_is_withdrawn_from_one_that_stopped(
    good, write, runs, is_narrowed
):
    def run(*writing, idle=()):
        busy = (only(good, "fixture.Counters.hits", name=name) for name in writing)
        return together(*busy, *(only(good, name=name) for name in idle))

    draft = draft_thresholds([run("bank", "mail", "maps")])
    path = write(draft.replace(", unexplained_pages: 2", ""))
    tighten(load_thresholds(path), [run("mail", "maps", idle=["bank"]) for _ in range(runs)])
    assert not stopped(run("mail", "maps", "newcomer", idle=["bank"]), path)
    assert bool(stopped(run("bank", "mail", "maps"), path)) == is_narrowed


def test_accept_raises_one_processs_limit_and_says_why(good, write):
    def run(mail_pages):
        mail = with_names(with_totals(good, dirty_pages=mail_pages), "mail")
        return together(mail, with_names(with_totals(good, dirty_pages=20), "bank"))

    path = write(draft_thresholds([run(20)]))
    before = limits(path)
    accept(load_thresholds(path), [run(100)], "an index")
    assert limits(path) == before | {"dirty_pages[totals@mail]": 115}
    reasons = {rule.id: rule.reason for rule in load_thresholds(path).rules if rule.reason}
    assert reasons == {"dirty_pages[totals@mail]": "an index"}


def test_accept_mends_the_file_after_an_app_was_renamed(good, write):
    path = write(draft_thresholds([with_names(good, "mail", "bank")]))
    renamed = with_names(good, "post", "bank")
    accept(load_thresholds(path), [renamed], "renamed")
    assert not stopped(renamed, path)
    assert limits(path)["dirty_pages[totals@post]"] == limits(path)["dirty_pages[totals@bank]"]
    assert stopped(with_names(good, "bank"), path) == {"dirty_pages[totals@post]": None}


def test_accept_switches_off_no_guard_whose_name_is_misspelt(write):
    path = write(text := "fields: {fixture.Counters.regresed: {dirty_objects: 0}}")
    assert not offered(imgdiag("check", "--snapshot", DEMO, "--thresholds", path).stdout)
    assert imgdiag("budgets", "accept", path, "--snapshot", DEMO, "--reason", "x").returncode == 3
    assert path.read_text() == text


@pytest.mark.parametrize(
    "rule", ["totals: {dirty_pages: 0}", "processes: {'*': {totals: {dirty_pages: 0}}}"]
)
def test_a_file_that_extends_a_draft_can_limit_every_process(both, write, rule):
    write(draft_thresholds([both]), "base.yaml")
    path = write(f"extend: base.yaml\n{rule}")
    assert list(stopped(both, path).values()) == [48]
    accept(load_thresholds(path), [both], "as they are")
    assert not stopped(both, path)


def offered(text):
    return [shlex.split(command)[1:] for command in re.findall(r"to accept: (.*)", text)]


@pytest.mark.parametrize(
    "text",
    [
        "extend: base.yaml",
        "totals: {dirty_pages: {max: 1, warn: 1, reason: lean}}",
        "totals: {dirty_pages: 99}\nzygote: {totals: {dirty_objects: 1}}",
        "extend: base.yaml\nprocesses: {good: {totals: {dirty_pages: {warn: 1}}}}",
        "totals: {dirty_pages: 99}\nclasses: {gone.Away: {dirty_objects: 0}}",
        "processes: {'*': {optional: true, unlisted: {classes: {dirty_objects: 0}}}}",
    ],
)
def test_the_command_that_is_offered_works_though_a_process_has_exited(write, tmp_path, text):
    snapshot = load_snapshot(DEMO)
    gone = [GoneProcess(7, "ui", "has exited", has_ended=True)]
    save_snapshot(replace(snapshot, gone=gone), tmp_path / "run.imgsnap")
    base = write("totals: {dirty_pages: 1}\nprocesses: {good: {required: true}}", "base.yaml")
    gate = ["check", "--snapshot", "run.imgsnap", "--thresholds", write(text)]
    before = base.read_text()
    (command, *_) = offered(imgdiag(*gate, cwd=tmp_path).stdout)
    assert imgdiag(*command, cwd=tmp_path).returncode == 0
    assert imgdiag(*gate, cwd=tmp_path).returncode == 0
    assert base.read_text() == before


def test_a_missing_process_is_accepted_only_on_purpose(write):
    path = write("totals: {dirty_pages: 1}\nprocesses: {crashed: {required: true}}")
    assert not offered(imgdiag("check", "--snapshot", DEMO, "--thresholds", path).stdout)
    assert imgdiag("budgets", "accept", path, "--snapshot", DEMO, "--reason", "x").returncode == 0
    assert yaml.safe_load(path.read_text())["processes"]["crashed"] == {
        "optional": True,
        "reason": "x",
    }


def test_no_command_is_offered_that_would_not_work(write):
    path = write(
        "all_processes: {dirty_pages: &few 1, differing_pages: *few}\ntotals: {dirty_pages: 99}"
    )
    done = imgdiag("check", "--snapshot", DEMO, "--thresholds", path)
    assert (done.returncode, offered(done.stdout)) == (1, [])


CONFTEST = """
import pytest, pytest_imgdiag
from tests.support.host_art import HostArt

@pytest.fixture(scope="session")
def imgdiag_target():
    with HostArt({root!r}).zygote("known") as zygote:
        with pytest_imgdiag.attach(f"app={{zygote.children[0]}}") as target:
            yield target
"""


def test_the_command_works_after_a_fixtures_process_has_ended(art14, tmp_path, pytestconfig):
    (tmp_path / "conftest.py").write_text(CONFTEST.format(root=str(art14.root)))
    (tmp_path / "thresholds").mkdir()
    (tmp_path / "thresholds/a.yaml").write_text("new: {dirty_objects: 0}\naccepted: []\n")
    flags = ["-o", f"pythonpath={pytestconfig.rootpath}", f"--basetemp={tmp_path / 'tmp'}"]
    gate = [sys.executable, "-m", "pytest", "-q", *flags]
    failed = subprocess.run(gate, cwd=tmp_path, capture_output=True, text=True)
    (command, *_) = offered(failed.stdout)
    assert imgdiag(*command, cwd=tmp_path).returncode == 0
    assert (
        "{object: fixture.Counters, field: hits, in: app,"
        in (tmp_path / "thresholds/a.yaml").read_text()
    )
