"""Who is whose zygote, and what each selection takes of the forks below it."""

import json
import re
import subprocess
import sys

import pytest

from pytest_imgdiag.capture import waiting
from pytest_imgdiag.capture.targets.base import Fault, ReadFailure
from pytest_imgdiag.errors import MeasurementError
from pytest_imgdiag.snapshot.selection import Selection, select_from
from tests.capture.helpers import ROOT, capture, pids
from tests.support.recordings import FORKED, RecordedTarget, stat_line

ALL = Selection(all_processes=True)
DALVIKVM = Selection(names=("dalvikvm",))
INIT, ZYGOTE, APP, HELPER, OTHER = 1, 10, 11, 12, 13
SHELL_MAPS = b"7f0000000000-7f0000001000 r-xp 00000000 fe:00 1 /bin/sh\n"


class Family(RecordedTarget):
    """Init, a zygote and an app. As on a host, all that it forks keep its command line."""

    def __init__(self, test_data):
        super().__init__(test_data, "recordings-14/b-zygote")
        for pid in self.pids.values():
            del self.files[f"/proc/{pid}/stat"]
        self.add(INIT, 0, name="init", flags=0, stack=7, maps=SHELL_MAPS)
        self.add(ZYGOTE, INIT, role="zygote", flags=0)
        self.add(APP, ZYGOTE)

    def add(self, pid, parent, name=None, role="child1", maps=None, flags=FORKED, **stat):
        recorded = f"/proc/{self.pids[role]}/"
        for files in (self.files, self.blocks):
            for path in [path for path in files if path.startswith(recorded)]:
                files[path.replace(recorded, f"/proc/{pid}/")] = files[path]
        self.files[f"/proc/{pid}/stat"] = stat_line(pid, parent, flags=flags, **stat)
        if name:
            self.rename(name, pid)
        if maps:
            self.files[f"/proc/{pid}/maps"] = maps

    def rename(self, name, *processes):
        for pid in processes:
            self.files[f"/proc/{pid}/cmdline"] = f"{name}\0".encode()


@pytest.fixture
def family(test_data):
    return Family(test_data)


def left_out(snapshot):
    """The pid that each warning names. Every warning must be about a process that is left out."""
    return [int(re.search(r"pid (\d+)\) is left out", each)[1]) for each in snapshot.warnings]


def references(snapshot):
    return {each.pid: each.zygote and each.zygote.pid for each in snapshot.processes}


sweeps = pytest.mark.parametrize(
    "sweep",
    [ALL, DALVIKVM, Selection(children_of=(ZYGOTE,))],
    ids=["all", "name", "children-of"],
)


@sweeps
def test_an_app_and_its_helpers_are_measured_against_the_zygote(family, sweep):
    family.add(HELPER, APP)
    family.add(OTHER, HELPER)
    expected = dict.fromkeys([APP, HELPER, OTHER], ZYGOTE)
    snapshot = capture(sweep, family)
    assert (references(snapshot), snapshot.gone, snapshot.warnings) == (expected, [], [])
    assert references(select_from(capture(ALL, family), sweep)) == expected


def test_an_app_or_a_helper_that_is_selected_alone(family):
    family.add(HELPER, APP)
    for pid in (APP, HELPER):
        assert references(capture(pids(pid), family)) == {pid: ZYGOTE}
    assert references(capture(Selection(children_of=(APP,)), family)) == {HELPER: ZYGOTE}


@pytest.mark.parametrize("name", ["zygote64", "my_zygote"])
def test_a_zygotes_name_that_is_only_inherited_makes_no_zygote(family, name):
    family.add(HELPER, APP)
    family.rename(name, ZYGOTE, APP, HELPER)
    for sweep in (ALL, Selection(names=(name,))):
        assert references(capture(sweep, family)) == {APP: ZYGOTE, HELPER: ZYGOTE}


def test_a_lone_app_is_no_zygote_of_its_helper(family):
    family.rename("dalvikvm", ZYGOTE, APP)
    assert references(capture(DALVIKVM, family)) == {ZYGOTE: None, APP: None}


def test_an_unknown_launcher_that_is_taken_for_a_zygote_is_named(family):
    family.rename("embedder", ZYGOTE, APP)
    path = f"/proc/{ZYGOTE}/maps"
    family.files[path] = family.files[path].replace(b"/dalvikvm", b"/embedder")
    snapshot = capture(Selection(names=("embedder",)), family)
    assert references(snapshot) == {APP: ZYGOTE}
    assert left_out(snapshot) == [ZYGOTE]


@sweeps
@pytest.mark.parametrize("init_stack", [7, 0], ids=["root", "init-is-closed"])
def test_an_orphaned_fork_is_measured_against_its_zygote(family, sweep, init_stack):
    closed = ReadFailure(Fault.DENIED, "maps")
    family.add(
        INIT, 0, "init", flags=0, stack=init_stack, maps=SHELL_MAPS if init_stack else closed
    )
    family.add(HELPER, INIT)
    family.add(OTHER, HELPER)
    snapshot = capture(sweep, family)
    assert references(snapshot) == dict.fromkeys([APP, HELPER, OTHER], ZYGOTE)
    assert snapshot.gone == []
    assert [len(each.warnings) for each in snapshot.processes] == [0, 1, 1]


@pytest.mark.parametrize("sweep", [ALL, DALVIKVM])
def test_an_app_whose_zygote_has_exited_does_not_take_its_place(family, sweep):
    family.add(HELPER, INIT, stack=5)
    family.add(OTHER, HELPER, stack=5)
    snapshot = capture(sweep, family)
    assert references(snapshot) == {APP: ZYGOTE}
    assert [(gone.pid, gone.has_ended) for gone in snapshot.gone] == [
        (HELPER, False),
        (OTHER, False),
    ]


def test_a_runtime_that_an_app_starts_is_lone_even_at_the_same_address(family):
    family.add(HELPER, APP, "tool", flags=0, stack=5)
    assert references(capture(pids(HELPER), family)) == {HELPER: None}
    snapshot = capture(ALL, family)
    assert references(snapshot) == {APP: ZYGOTE}
    assert left_out(snapshot) == [HELPER]


def test_a_zygotes_child_with_a_runtime_of_its_own_stays_in_the_sweep(family):
    family.add(OTHER, ZYGOTE, "com.wrapped", flags=0, stack=5)
    snapshot = capture(ALL, family)
    assert references(snapshot) == {APP: ZYGOTE, OTHER: None}
    assert left_out(select_from(snapshot, Selection(children_of=(ZYGOTE,)))) == [OTHER]


def test_a_name_selects_a_zygote_beside_other_matches_in_a_replay_too(family):
    family.rename("com.app", APP)
    family.add(30, ZYGOTE, "com.app_zygote")
    family.add(31, 30, "sandboxed")
    sweep = Selection(names=("com.app*",))
    live, replayed = capture(sweep, family), select_from(capture(ALL, family), sweep)
    assert references(live).keys() == references(replayed).keys() == {APP, 30}


def test_a_phone_with_child_zygotes_and_a_usap_pool(family):
    family.rename("zygote64", ZYGOTE)
    family.rename("com.app", APP)
    family.add(HELPER, APP, "com.app")
    family.add(20, ZYGOTE, "usap64")
    family.add(21, ZYGOTE, "zygote64")
    family.add(30, ZYGOTE, "com.app_zygote")
    family.add(31, 30, "com.app:isolated")
    family.add(32, 31, "com.app:isolated")
    family.add(33, 30, "com.app_zygote")
    family.add(40, ZYGOTE, "webview_zygote")
    of_app = {APP: ZYGOTE, HELPER: ZYGOTE, 31: 30, 32: 30, 33: 30}
    snapshot = capture(ALL, family)
    assert references(snapshot) == of_app | {20: ZYGOTE, 21: ZYGOTE}
    assert left_out(snapshot) == [40]
    assert references(capture(Selection(names=("com.app*",)), family)) == of_app


@sweeps
def test_only_a_zygotes_own_zombies_are_gone(family, sweep):
    zombie = {"state": "Z", "stack": 0, "name": "dalvikvm"}
    family.add(HELPER, APP, **zombie)
    family.add(20, APP, flags=0, **zombie)
    family.add(OTHER, ZYGOTE, **zombie)
    assert [gone.pid for gone in capture(sweep, family).gone] == [OTHER]


@sweeps
def test_a_fork_whose_image_is_not_found_is_not_passed_over(family, sweep):
    family.add(OTHER, ZYGOTE, maps=SHELL_MAPS)
    (gone,) = capture(sweep, family).gone
    assert (gone.pid, gone.has_ended) == (OTHER, False)


def test_a_name_that_cannot_be_read_is_no_mismatch(family):
    family.add(OTHER, ZYGOTE)
    family.files[f"/proc/{OTHER}/cmdline"] = ReadFailure(Fault.DENIED, "cmdline")
    assert "1 process of other users could not be" in capture(DALVIKVM, family).warnings[0]
    family.files[f"/proc/{OTHER}/cmdline"] = ReadFailure(Fault.SHORT, "cmdline")
    with pytest.raises(MeasurementError, match=f"process {OTHER} is running but cannot be read"):
        capture(DALVIKVM, family)


def test_an_app_that_is_given_as_the_zygote_is_warned_of(family):
    family.add(HELPER, APP)
    (helper,) = capture(pids(HELPER, zygote_pid=APP), family).processes
    assert helper.warnings == [f"process {APP} is not its zygote; process {ZYGOTE} is"]


@pytest.mark.parametrize("reference", [OTHER, HELPER], ids=["uncle", "child"])
def test_a_zygote_pid_that_is_no_forebear_is_an_error(family, reference):
    family.add(OTHER, ZYGOTE)
    family.add(20, APP)
    family.add(HELPER, 20)
    with pytest.raises(MeasurementError, match=f"process {reference} did not fork it"):
        capture(pids(20, zygote_pid=reference), family)


def test_two_lone_runtimes_are_not_each_others_zygote(family):
    for pid in (HELPER, OTHER):
        family.add(pid, INIT, "dalvikvm", flags=0, stack=pid)
    with pytest.raises(MeasurementError, match="is its sibling"):
        capture(pids(HELPER, zygote_pid=OTHER), family)


def test_one_zygote_is_not_the_reference_of_another(family):
    family.add(OTHER, INIT, "zygote", flags=0, stack=5)
    with pytest.raises(MeasurementError, match="would not show"):
        capture(pids(OTHER, zygote_pid=ZYGOTE), family)


def libraries(*names):
    line = "7f00000{0}0000-7f00000{0}1000 r-xp 00000000 fe:00 1 /apex/com.android.art/lib64/{1}\n"
    return "".join(line.format(*each) for each in enumerate(names)).encode()


def test_all_lists_the_children_of_a_zygote_with_no_image_but_no_compiler(family):
    imageless = {"maps": libraries("libart.so", "libjavacore.so"), "stack": 5}
    family.add(30, INIT, "zygote", flags=0, **imageless)
    family.add(31, 30, "com.bank", **imageless)
    family.add(40, INIT, "com.dex2oat", flags=0, stack=6, maps=libraries("libart.so"))
    for sweep in (ALL, Selection(names=("com.*",), children_of=(ZYGOTE,))):
        family.rename("com.app", APP)
        assert [(gone.pid, gone.has_ended) for gone in capture(sweep, family).gone] == [(31, False)]


@pytest.fixture
def waits(monkeypatch):
    """A list of what happens during each wait of --min-age. Each is removed when it has run."""
    events = []
    monkeypatch.setattr(waiting, "wait_for_age", lambda *_: events.pop(0)())
    return events


def restart(family, old, new, name="com.app", oom_score_adj=0):
    def happen():
        del family.files[f"/proc/{old}/stat"]
        family.add(new, ZYGOTE, name)
        family.files[f"/proc/{new}/oom_score_adj"] = b"%d\n" % oom_score_adj

    return happen


app_sweeps = pytest.mark.parametrize(
    "sweep",
    [ALL, Selection(names=("com.app*",)), Selection(children_of=(ZYGOTE,))],
    ids=["all", "name", "children-of"],
)


def test_a_process_that_takes_the_name_during_the_wait_is_waited_for(family, waits):
    family.rename("com.app", APP)
    family.add(OTHER, ZYGOTE, "usap64")
    waits += [
        lambda: family.rename("com.app:ui", OTHER),
        lambda: family.add(20, ZYGOTE, "com.app2"),
    ]
    snapshot = capture(Selection(names=("com.app*",)), family, min_age=1)
    assert (list(references(snapshot)), snapshot.gone, waits) == ([APP, OTHER], [], [])
    assert left_out(snapshot) == [20]


@app_sweeps
@pytest.mark.parametrize(("old", "new"), [("com.app", "com.app"), ("com.app:a:1", "com.app:a:2")])
def test_the_successor_of_an_app_that_restarts_is_waited_for(family, waits, sweep, old, new):
    family.rename(old, APP)
    waits += [restart(family, APP, OTHER, new), lambda: None]
    snapshot = capture(sweep, family, min_age=1)
    assert (references(snapshot), snapshot.gone, waits) == ({OTHER: ZYGOTE}, [], [])
    (warning,) = snapshot.warnings
    assert f"(pid {APP}) exited during the wait" in warning


@app_sweeps
@pytest.mark.parametrize(("oom_score_adj", "unread"), [(-800, [20]), (0, [20]), (900, [])])
def test_an_app_that_keeps_restarting_is_unread_unless_it_may_be_killed(
    family, waits, sweep, oom_score_adj, unread
):
    family.rename("com.app", APP)
    family.add(HELPER, ZYGOTE, "com.app.steady")
    waits += [restart(family, APP, OTHER), restart(family, OTHER, 20, oom_score_adj=oom_score_adj)]
    snapshot = capture(sweep, family, min_age=1)
    assert list(references(snapshot)) == [HELPER]
    assert [gone.pid for gone in snapshot.gone if not gone.has_ended] == unread


def test_an_app_that_restarts_while_it_settles_is_unread(family, monkeypatch):
    family.rename("com.app", APP)
    family.add(HELPER, ZYGOTE, "com.steady")
    monkeypatch.setattr(waiting, "settle", lambda *_: restart(family, APP, OTHER)())
    gone = capture(ALL, family, settle=True).gone
    assert [(each.pid, each.has_ended) for each in gone] == [(APP, True), (OTHER, False)]


GATE = """
import json, sys
from tests.support.command import imgdiag
from tests.support.host_art import HostArt

art, jar, image, rules = HostArt(sys.argv[1]), *sys.argv[2:]
results = []
for tasks in ("text,known,Helper", "text,known,regress,Helper"):
    with art.zygote(tasks, image=image, classpath=jar) as zygote:
        if not results:
            imgdiag("budgets", "init", f"--pid={zygote.children[0]}", "-o", rules)
        done = imgdiag("check", f"--thresholds={rules}", "--name=dalvikvm")
        results.append([done.returncode, f"(pid {zygote.children[0]})" in done.stdout])
print(json.dumps(results))
"""


def test_gc_reaches_an_app_that_has_a_helper_and_not_the_helper(apps14, running):
    zygote = running(apps14.zygote("Helper"))
    snapshot = capture(Selection(children_of=(zygote.pid,)), gc=True)
    app, helper = snapshot.processes
    assert (app.pid, app.warnings) == (zygote.children[0], [])
    assert helper.warnings[0].startswith("no garbage was collected")


def test_the_gate_judges_a_real_app_that_has_a_helper(apps14, tmp_path):
    namespace = ["unshare", "--pid", "--fork", "--mount-proc", "--kill-child"]
    if subprocess.run([*namespace, "true"], capture_output=True).returncode:
        pytest.skip("a sweep needs a PID namespace of its own")
    arguments = [apps14.art.root, apps14.jar, apps14.image, tmp_path / "rules.yaml"]
    printed = subprocess.check_output(
        [*namespace, sys.executable, "-c", GATE, *arguments], cwd=ROOT
    )
    (clean, _), regressed = json.loads(printed)
    assert (clean, regressed) == (0, [1, True])


@pytest.mark.parametrize("ended", [[30], [30, 31]])
def test_a_child_that_exits_with_its_zygote_has_ended(family, ended):
    family.add(30, ZYGOTE, "com.app_zygote")
    family.add(31, 30, "com.app:isolated")

    def exit_meanwhile(*_):
        for pid in ended:
            family.files.pop(f"/proc/{pid}/stat", None)

    snapshot = capture(ALL, family, progress=exit_meanwhile)
    assert [(gone.pid, gone.has_ended) for gone in snapshot.gone] == [(31, 31 in ended)]
