"""The pytest plugin.

pytest imports this module in every run. It loads the rest only for a run that has a target or
threshold files, and for a test that asks for a fixture or bears the marker. Where bytecode is
not cached, rewriting asserts would double its cost, so what loads at once says PYTEST_DONT_REWRITE.
"""

from __future__ import annotations

from collections.abc import Generator
from typing import TYPE_CHECKING

import pytest

from pytest_imgdiag.plugin.fixtures import (
    MARKER,
    TARGET_FIXTURE,
    imgdiag,
    imgdiag_dex,
    imgdiag_report,
    imgdiag_target,
    imgdiag_thresholds,
    restore_hidden_override,
)
from pytest_imgdiag.plugin.lazy_start import LazyStart
from pytest_imgdiag.plugin.options import add_options
from pytest_imgdiag.plugin.pytest_internals import fixture_value
from pytest_imgdiag.workflows import hookspecs

if TYPE_CHECKING:
    from pytest_imgdiag.plugin.budget_marker import Budget

__all__ = ["imgdiag", "imgdiag_dex", "imgdiag_report", "imgdiag_target", "imgdiag_thresholds"]

_BUDGET: pytest.StashKey[Budget] = pytest.StashKey()
# The markers that a test had when it was first called.
_MARKERS: pytest.StashKey[list[pytest.Mark]] = pytest.StashKey()


def pytest_addhooks(pluginmanager: pytest.PytestPluginManager) -> None:
    pluginmanager.add_hookspecs(hookspecs)


def pytest_addoption(parser: pytest.Parser) -> None:
    add_options(parser)


@pytest.hookimpl(tryfirst=True)
def pytest_load_initial_conftests(early_config: pytest.Config) -> None:
    restore_hidden_override(early_config.pluginmanager)
    options = vars(early_config.known_args_namespace)
    if any(value for key, value in options.items() if key.startswith("imgdiag_")):
        # Local, since it loads numpy.
        from pytest_imgdiag.plugin.start import discard_stale_early

        discard_stale_early(options)


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line(
        "markers", f"{MARKER}(**limits): limit what the imgdiag target dirties during the test."
    )


# Ahead of xdist, so that a bad file is refused before any worker starts.
@pytest.hookimpl(tryfirst=True)
def pytest_sessionstart(session: pytest.Session) -> None:
    session.config.pluginmanager.register(LazyStart(session), "imgdiag-lazy-start")


@pytest.hookimpl(wrapper=True)
def pytest_runtest_setup(item: pytest.Item) -> Generator[None]:
    if not isinstance(item, pytest.Function) or not item.get_closest_marker(MARKER):
        return (yield)
    # A new list, since the tests of one function share theirs.
    item.fixturenames = list(dict.fromkeys([*item.fixturenames, TARGET_FIXTURE]))
    yield
    if not item.config.getoption("setuponly", False):
        item.stash[_BUDGET] = _budget_of(item)
    return None


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call(item: pytest.Item) -> Generator[None]:
    budget = item.stash.get(_BUDGET, None)
    if budget:
        # Items live as long as the session, and a budget holds a snapshot.
        del item.stash[_BUDGET]
    elif isinstance(item, pytest.Function) and item.get_closest_marker(MARKER):
        # A fixture may add the marker, and pytest-retry calls a test whose set-up has failed.
        budget = _budget_of(item)
    in_time = item.stash.setdefault(_MARKERS, list(item.iter_markers(MARKER)))
    yield
    if any(mark not in in_time for mark in item.iter_markers(MARKER)):
        pytest.fail(
            f"imgdiag: {MARKER} was added after the test had begun, too late to measure it; "
            "add it in a fixture, or use `with imgdiag.measure()`",
            pytrace=False,
        )
    if budget:
        budget.enforce()


def _budget_of(item: pytest.Function) -> Budget:
    from pytest_imgdiag.plugin.budget_marker import Budget  # Local, since it loads numpy.

    return Budget(item, fixture_value(item, TARGET_FIXTURE))
