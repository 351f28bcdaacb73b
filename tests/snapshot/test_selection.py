from dataclasses import replace

import pytest

from pytest_imgdiag.errors import MeasurementError
from pytest_imgdiag.snapshot.model import GoneProcess
from pytest_imgdiag.snapshot.selection import NamedPid, Selection, name_matches, select_from
from tests.support.bundled import bundled_snapshot


@pytest.fixture
def snapshot():
    recorded = bundled_snapshot()
    children = [replace(each, name=f"child{n}") for n, each in enumerate(recorded.processes, 1)]
    return replace(recorded, processes=children, gone=[GoneProcess(5, "child4", "has exited")])


@pytest.mark.parametrize(
    ("name", "pattern", "matches"),
    [
        ("com.android.phone", "com.*", True),
        ("com.android.phone", "com.android", False),
        ("/system/bin/app_process", "app_process", True),
        ("a[1]?", "a[1]?", True),
        ("a1b", "a[1]?", False),
    ],
)
def test_only_the_star_is_special(name, pattern, matches):
    assert name_matches(name, pattern) == matches


def test_selecting_within_a_snapshot(snapshot):
    def chosen(**parts):
        narrowed = select_from(snapshot, Selection(**parts))
        return [process.name for process in narrowed.processes], len(narrowed.gone)

    first = snapshot.processes[0]
    everything = (["child1", "child2"], 1)
    assert (
        chosen()
        == chosen(names=("child*",))
        == chosen(children_of=(first.zygote.pid,))
        == everything
    )
    assert chosen(names=("child2",)) == (["child2"], 0)
    assert chosen(pids=(NamedPid(first.pid, "app"), NamedPid(first.zygote.pid, "z"))) == (
        ["app", "z"],
        0,
    )
    assert first.name == "child1"


@pytest.mark.parametrize(
    "parts",
    [{"names": ("child4",)}, {"pids": (NamedPid(5),)}, {"children_of": (5,)}, {"zygote_pid": 5}],
)
def test_what_a_snapshot_lacks_is_an_error(snapshot, parts):
    with pytest.raises(MeasurementError, match=r"the snapshot has no .*; it holds child1 \(\d+\)"):
        select_from(snapshot, Selection(**parts))


def test_a_replay_cannot_change_the_zygote(snapshot):
    with pytest.raises(MeasurementError, match="was not captured against"):
        select_from(snapshot, Selection(zygote_pid=snapshot.processes[0].pid))
