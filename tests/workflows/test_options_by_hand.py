import pytest

from pytest_imgdiag import Attachment, TargetOptions, UsageError, load_snapshot
from pytest_imgdiag.tools.demo import SNAPSHOT


def test_a_bare_pid_selects_its_process():
    pid = load_snapshot(SNAPSHOT).processes[-1].pid
    with Attachment(TargetOptions(snapshots=(SNAPSHOT,), pids=(pid,))) as target:
        assert target.report().process().pid == pid


@pytest.mark.parametrize(
    ("field", "given", "expected"),
    [
        ("pids", 5, ((5, None),)),
        ("pids", [5, "app=6", (7, "other")], ((5, None), (6, "app"), (7, "other"))),
        ("names", "good", ("good",)),
        ("children_of", 5, (5,)),
        ("serials", "emulator-5554", ("emulator-5554",)),
        ("snapshots", SNAPSHOT, (SNAPSHOT,)),
    ],
)
def test_one_value_stands_for_a_tuple_of_one(field, given, expected):
    assert getattr(TargetOptions(**{field: given}), field) == expected


@pytest.mark.parametrize("pid", [0, 1.5, None, "app"])
def test_what_is_no_pid_is_refused_at_once(pid):
    with pytest.raises(UsageError, match="pid takes a process id"):
        TargetOptions(pids=(pid,))
