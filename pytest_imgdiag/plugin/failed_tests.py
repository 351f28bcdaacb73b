"""Turns a failed test that measures memory into verdicts, so that no report calls its run green."""

from dataclasses import replace

import pytest

from pytest_imgdiag.budgets.limits import Limit
from pytest_imgdiag.budgets.rules import Subject
from pytest_imgdiag.budgets.verdict import Outcome, Verdict
from pytest_imgdiag.plugin.fixtures import BROKEN_LIMITS
from pytest_imgdiag.text import printable


def verdicts_of(item: pytest.Item, call: pytest.CallInfo[None], target: str) -> list[Verdict]:
    """Return the limits of its marker that a failed test broke, or else one verdict on the test."""
    file, _, name = item.nodeid.partition("::")
    if broken := item.stash.get(BROKEN_LIMITS, []):
        return [
            replace(
                verdict,
                rule_id=f"{name}::{verdict.rule_id}",
                file=file,
                target=target,
                headline=f"{printable(name)}::{verdict.headline}",
            )
            for verdict in broken
        ]
    # The test's own message stays in pytest's output, since it can quote anything.
    has_asserted = call.excinfo is not None and call.excinfo.errisinstance(AssertionError)
    outcome = Outcome.FAILED if has_asserted else Outcome.ERROR
    finding = "an assertion failed" if has_asserted else f"the test's {call.when} did not finish"
    headline = printable(f"{name}: {finding}; pytest's output for {file} says why")
    subject = Subject("tests", name, "passed")
    return [Verdict(name, file, file, target, subject, Limit(), outcome, headline)]
