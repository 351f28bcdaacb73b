"""Every use of pytest's private members, so that a new pytest needs a look at this file alone.

pytest imports this module in every run. PYTEST_DONT_REWRITE
"""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import pytest


def visible_definitions(
    node: pytest.Item | pytest.Collector, fixture: str
) -> Sequence[pytest.FixtureDef[Any]]:
    """Return the definitions of a fixture that a node sees, from the farthest to the nearest."""
    place: Any = node if pytest.version_tuple >= (8, 1) else node.nodeid
    return node.session._fixturemanager.getfixturedefs(fixture, place) or ()


def used_definitions(test: pytest.Function) -> Mapping[str, Sequence[pytest.FixtureDef[Any]]]:
    """Return, by name, the definitions of the fixtures that a test was collected with."""
    return test._fixtureinfo.name2fixturedefs


def fixtures_on_request(test: pytest.Function) -> object:
    """Return a ``fixtureinfo`` with which an item sees a test's fixtures but sets none up."""
    return replace(test._fixtureinfo, argnames=(), initialnames=(), names_closure=[])


def fixture_value(test: pytest.Function, fixture: str) -> Any:
    """Set a fixture up for a running test, and return its value."""
    return test._request.getfixturevalue(fixture)


def uncoerced_ini(config: pytest.Config, key: str) -> object:
    """Return an ini value, which from pytest 9's TOML tables keeps the type that it was given."""
    # No ini type takes both 4242 and "app=4242". pytest 9.0.0 has the entries under "inicfg".
    entry = (vars(config).get("_inicfg") or vars(config).get("inicfg") or {}).get(key)
    return entry.value if entry and getattr(entry, "mode", None) == "toml" else config.getini(key)


def suppress_junit_file(config: pytest.Config) -> None:
    """Keep pytest from writing its JUnit file at the end of this run."""
    for plugin in config.pluginmanager.get_plugins():
        if type(plugin).__name__ == "LogXML":
            vars(plugin)["logfile"] = os.devnull
