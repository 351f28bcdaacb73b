"""Reports a verdict that belongs to no rule as a test case of its own."""

import pytest

from pytest_imgdiag.budgets.verdict import Outcome, Verdict
from pytest_imgdiag.text import printable


def report_as_a_case(session: pytest.Session, verdict: Verdict, *, with_target: bool) -> None:
    """Tell pytest's terminal and JUnit writers of a case that was not collected.

    Such a verdict exists only once the target is measured, which is too late to add an item.
    """
    target = [verdict.target] if with_target else []
    nodeid = printable("::".join([verdict.file, *target, verdict.rule_id]))
    location = (verdict.file, None, printable(verdict.rule_id))
    # As for a rule's item, a failure in set-up is an error and one in the call is a failure.
    if verdict.outcome is Outcome.ERROR:
        phases = {"setup": False, "teardown": True}
    else:
        phases = {"setup": True, "call": verdict.ok, "teardown": True}
    hook = session.config.hook
    session.testscollected += 1
    hook.pytest_runtest_logstart(nodeid=nodeid, location=location)
    for when, passed in phases.items():
        outcome, text = ("passed", None) if passed else ("failed", verdict.message)
        report = pytest.TestReport(nodeid, location, {}, outcome, text, when)  # type: ignore[arg-type]
        hook.pytest_runtest_logreport(report=report)
    hook.pytest_runtest_logfinish(nodeid=nodeid, location=location)
