"""Targets that a project supplies by overriding the fixture ``imgdiag_target``."""

from __future__ import annotations

import inspect
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from types import ModuleType
from typing import Any

import pytest

from pytest_imgdiag.errors import MeasurementError
from pytest_imgdiag.plugin import fixtures
from pytest_imgdiag.plugin.fixtures import TARGET_FIXTURE, target_definitions
from pytest_imgdiag.plugin.pytest_internals import (
    fixture_value,
    fixtures_on_request,
    used_definitions,
)
from pytest_imgdiag.text import printable
from pytest_imgdiag.workflows.attachment import Attachment


@dataclass(eq=False)
class FixtureTarget:
    """One override with one set of parameters, as a test beside it would get it."""

    probe: pytest.Function

    @property
    def definition(self) -> pytest.FixtureDef[Any]:
        return used_definitions(self.probe)[TARGET_FIXTURE][-1]

    @property
    def item_arguments(self) -> dict[str, Any]:
        """What lets an item elsewhere ask for the fixture, without setting up anything unasked."""
        info = fixtures_on_request(self.probe)
        return {"fixtureinfo": info, "callspec": getattr(self.probe, "callspec", None)}

    def open(self, item: pytest.Function) -> Attachment:
        if self.definition.scope != "session":
            raise MeasurementError(
                f"the fixture {TARGET_FIXTURE} lasts for one {self.definition.scope}, but rules "
                'judge what all the tests did; give it scope="session"'
            )
        try:
            # An autouse fixture may be what starts the processes.
            for name in _session_fixtures(self.probe):
                fixture_value(item, name)
            target = fixture_value(item, TARGET_FIXTURE)
        except (Exception, pytest.fail.Exception) as error:
            raised = pytest.ExceptionInfo.from_exception(error)
            place = f"{raised.traceback[-1].path}:{raised.traceback[-1].lineno + 1}"
            problem = f"the fixture {TARGET_FIXTURE} raised {raised.exconly()} at {place}"
            raise MeasurementError(problem) from error
        if not isinstance(target, Attachment):
            raise MeasurementError(
                f"the fixture {TARGET_FIXTURE} gave a {type(target).__name__}; "
                "give what pytest_imgdiag.attach() returns"
            )
        return target

    def is_given_to(self, item: pytest.Item) -> bool:
        if not isinstance(item, pytest.Function):
            return False
        # A marked test has the fixture added to it only at set-up.
        definitions = used_definitions(item).get(TARGET_FIXTURE) or target_definitions(item)
        return definitions[-1] is self.definition and self.has_parameters_of(item)

    def has_parameters_of(self, item: pytest.Item) -> bool:
        return _parameters(self.probe).items() <= _parameters(item).items()

    @property
    def is_parametrized(self) -> bool:
        return bool(_parameters(self.probe))


def find_fixture_targets(collectors: Sequence[pytest.Collector]) -> dict[str, FixtureTarget]:
    """Return the overrides of ``imgdiag_target`` that have session scope, by label.

    If there is none, return the first override of another scope.
    """
    homes = _homes(collectors)
    lasting = [home for definition, home in homes.items() if definition.scope == "session"]
    targets = {}
    for home in lasting or list(homes.values())[:1]:
        place = [home.nodeid] if len(lasting) > 1 else []
        # Function fixtures with parameters repeat a test, but not the target.
        probes = {tuple(_parameters(probe).items()): probe for probe in _probes(home)}
        for parameters, probe in probes.items():
            label = ":".join([*place, *([probe.callspec.id] if parameters else [])])
            targets[printable(label) or TARGET_FIXTURE] = FixtureTarget(probe)
    return targets


def overrides_left_out(
    collectors: Sequence[pytest.Collector],
    items: Sequence[pytest.Item],
    targets: Sequence[FixtureTarget],
) -> Iterator[str]:
    """Says which of the project's own targets are none of the run's, and why."""
    judged = {target.definition for target in targets}
    reason = 'it lacks scope="session"' if targets else "a flag or an ini key names the target"
    for definition in _homes(collectors):
        if definition not in judged:
            yield f"{TARGET_FIXTURE} in {inspect.getfile(definition.func)}: {reason}"
    for item in items:
        if TARGET_FIXTURE in _parameters(item) and any(
            each.is_given_to(item) and TARGET_FIXTURE not in _parameters(each.probe)
            for each in targets
        ):
            yield f"{TARGET_FIXTURE} of {item.nodeid}: its parameter is not in the fixture's params"


def _homes(
    collectors: Sequence[pytest.Collector],
) -> dict[pytest.FixtureDef[Any], pytest.Collector]:
    """The outermost collector that sees each override."""
    homes: dict[pytest.FixtureDef[Any], pytest.Collector] = {}
    for collector in collectors:
        if _is_override(definitions := target_definitions(collector)):
            homes.setdefault(definitions[-1], collector)
    return homes


class _Probes(pytest.Module):
    """A module in memory with one test, which pytest parametrizes as it would any other."""

    def istestfunction(self, obj: object, name: str) -> bool:
        return name == "probe"


def _probes(home: pytest.Collector) -> Iterator[pytest.Function]:
    module = _Probes.from_parent(home, path=home.path, nodeid=home.nodeid)
    module.obj = ModuleType(TARGET_FIXTURE)
    module.obj.probe = lambda imgdiag_target: None
    return (item for item in module.collect() if isinstance(item, pytest.Function))


def _is_override(definitions: Sequence[pytest.FixtureDef[Any]]) -> bool:
    """Tell whether a project's fixture replaces the plugin's own.

    One that only builds on the plugin's fixture does not, and so still needs a flag.
    """
    for definition in reversed(definitions):
        if TARGET_FIXTURE not in definition.argnames:
            return bool(definition.func.__module__ != fixtures.__name__)
    return False


def _session_fixtures(item: pytest.Function) -> list[str]:
    known = used_definitions(item)
    return [n for n in item.fixturenames if n in known and known[n][-1].scope == "session"]


def _parameters(item: pytest.Item) -> dict[str, int]:
    """Return the index of the parameter that each of an item's session fixtures has."""
    if not isinstance(item, pytest.Function) or not hasattr(item, "callspec"):
        return {}
    indices = item.callspec.indices
    return {name: indices[name] for name in _session_fixtures(item) if name in indices}
