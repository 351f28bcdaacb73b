import pytest

from pytest_imgdiag.advice.actions import Action, ActionKind
from pytest_imgdiag.metrics.findings import Holder
from pytest_imgdiag.reports.action_table import describe_action


@pytest.mark.parametrize(
    ("holder", "cause", "named"),
    [
        ("a.B", "identity_hash", "a.B.class"),
        ("a.B", "lock", "a.B.class"),
        ("a.B", "jni_binding", "a.B"),
        ("a.B.LOCK", "lock", "a.B.LOCK"),
    ],
)
def test_a_lock_or_hash_of_a_class_names_the_class_object(holder, cause, named):
    action = Action(ActionKind.CHANGE_CODE, Holder(holder, "a.B", "a.jar"), causes={cause})
    assert describe_action(action).split()[-1] == named
