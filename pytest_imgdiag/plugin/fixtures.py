"""The fixtures. pytest imports this module in every run, so what they need loads on use.

PYTEST_DONT_REWRITE
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from types import ModuleType
from typing import TYPE_CHECKING, Any

import pytest

from pytest_imgdiag.plugin.pytest_internals import visible_definitions

if TYPE_CHECKING:
    from pytest_imgdiag.budgets.rules import Thresholds
    from pytest_imgdiag.budgets.verdict import Verdict
    from pytest_imgdiag.dex.layout.report import DexReport
    from pytest_imgdiag.metrics.report import Report
    from pytest_imgdiag.plugin.meter import Meter
    from pytest_imgdiag.workflows.attachment import Attachment
    from pytest_imgdiag.workflows.gate import Gate

MARKER = "imgdiag_budget"
TARGET_FIXTURE = "imgdiag_target"
DEX_FIXTURE = "imgdiag_dex"
# Both are set once a run has a target or threshold files.
ATTACHMENTS: pytest.StashKey[dict[str, Attachment]] = pytest.StashKey()
GATE: pytest.StashKey[Gate | None] = pytest.StashKey()
# What a test's marker and blocks have to say although it passes.
REMARKS: pytest.StashKey[list[str]] = pytest.StashKey()
# The verdicts that made a test's marker fail.
BROKEN_LIMITS: pytest.StashKey[list[Verdict]] = pytest.StashKey()
_NO_TARGET = "imgdiag has no target; give --imgdiag-pid, --imgdiag-name or --imgdiag-snapshot"


def target_definitions(node: pytest.Item | pytest.Collector) -> Sequence[pytest.FixtureDef[Any]]:
    """Return the definitions of ``imgdiag_target`` that a node sees, the nearest one last."""
    return visible_definitions(node, TARGET_FIXTURE)


def restore_hidden_override(manager: pytest.PytestPluginManager) -> None:
    """Bring back the override of a plugin that loaded before ours, as one given by ``-p`` does."""
    plugins = [plugin for _, plugin in manager.list_name_plugin()]
    found = [getattr(each, TARGET_FIXTURE) for each in plugins if hasattr(each, TARGET_FIXTURE)]
    if len(found) > 1 and found[-1] is imgdiag_target:
        holder = ModuleType("imgdiag-override")
        setattr(holder, TARGET_FIXTURE, found[-2])
        manager.register(holder)


@contextmanager
def errors_as_failures() -> Iterator[None]:
    """End the test's current phase with the message alone. In set-up that is an error."""
    from pytest_imgdiag.errors import ImgdiagError  # Local, to keep pytest's start short.

    try:
        yield
    except ImgdiagError as error:
        raise pytest.fail.Exception(f"imgdiag: {error}", pytrace=False) from None


@pytest.fixture(scope="session")
def imgdiag_target(request: pytest.FixtureRequest) -> Attachment:
    """Gives the Attachment to the selected processes, which can capture and measure them."""
    attachments = request.config.stash.get(ATTACHMENTS, None)
    if not attachments:
        pytest.skip(_NO_TARGET)
    if len(attachments) > 1 and not hasattr(request, "param"):
        pytest.fail("imgdiag has several targets, and cannot repeat this test for each", False)
    label = getattr(request, "param", next(iter(attachments)))
    if not isinstance(label, str) or label not in attachments:
        pytest.fail(
            f"imgdiag: {TARGET_FIXTURE} has the parameter {label!r}, which is none of the targets "
            f"({', '.join(attachments)}); give the parameters to another fixture",
            pytrace=False,
        )
    return attachments[label]


@pytest.fixture(scope="session")
def imgdiag_report(imgdiag_target: Attachment) -> Report:
    """Gives the target's Report, which is taken when a test first asks for it."""
    with errors_as_failures():
        return imgdiag_target.report()


@pytest.fixture(scope="session")
def imgdiag_thresholds(pytestconfig: pytest.Config) -> Thresholds:
    """Gives the Thresholds of this run, which you can pass to ``pytest_imgdiag.check``."""
    if GATE not in pytestconfig.stash:
        pytest.skip(_NO_TARGET)
    if (gate := pytestconfig.stash[GATE]) is None:
        pytest.fail("imgdiag has no thresholds/ folder; give --imgdiag-thresholds", pytrace=False)
    return gate.thresholds


@pytest.fixture
def imgdiag(imgdiag_target: Attachment, request: pytest.FixtureRequest) -> Meter:
    """Gives a Meter. ``with imgdiag.measure() as delta:`` measures what a block dirties."""
    from pytest_imgdiag.plugin.meter import Meter  # Local, since it loads numpy.

    with errors_as_failures():
        return Meter(imgdiag_target, request.node, request.node.stash.setdefault(REMARKS, []))


@pytest.fixture(scope="session")
def imgdiag_dex() -> Callable[..., DexReport]:
    """Gives a function ``(path, profile=None, page_size=4096)`` that measures a dex or APK."""
    from pytest_imgdiag.dex.layout.report import measure_dex  # Local, since it loads numpy.

    return measure_dex
