"""Loads the rest of the plugin once a run turns out to concern it.

PYTEST_DONT_REWRITE
"""

from __future__ import annotations

import os
from collections.abc import Generator
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pytest

from pytest_imgdiag.plugin.fixtures import target_definitions
from pytest_imgdiag.plugin.options import CHANNEL, WANTS_STEP_SUMMARY, is_requested
from pytest_imgdiag.workflows.flags import STEP_SUMMARY

if TYPE_CHECKING:
    from pytest_imgdiag.plugin.start import Startup


class LazyStart:
    """Waits for a fixture's target, which shows in collection, under xdist on the workers."""

    def __init__(self, session: pytest.Session) -> None:
        self._session = session
        # Those under which the target's fixture is overridden.
        self._collectors: list[pytest.Collector] = []
        # Each file that collection has met, and whether anything collects it.
        self._files: dict[Path, bool] = {}
        # Each file of tests that was collected, and whether that succeeded.
        self._modules: dict[Path, bool] = {}
        self._plans: list[str] = []
        self._loaded: Startup | None = None
        if is_requested(session.config) or _names_thresholds(session.config):
            self._startup().prepare()

    # No property, since pytest 8.0 reads those of a plugin in its search for fixtures.
    def _startup(self) -> Startup:
        # Local, since other runs must not load numpy.
        from pytest_imgdiag.plugin.start import Startup

        self._loaded = self._loaded or Startup(
            self._session, self._collectors, self._files, self._modules
        )
        return self._loaded

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_collect_file(self, file_path: Path) -> Generator[None, Any, Any]:
        collectors = yield
        self._files[file_path] = bool(collectors)
        return collectors

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_make_collect_report(self, collector: pytest.Collector) -> Generator[None, Any, Any]:
        report = yield
        if isinstance(collector, pytest.File):
            self._modules[collector.path] = report.passed
        if len(target_definitions(collector)) > 1:
            self._collectors.append(collector)
            self._startup().follow_collection()
        return report

    @pytest.hookimpl(optionalhook=True)
    def pytest_configure_node(self, node: Any) -> None:
        node.workerinput[WANTS_STEP_SUMMARY] = bool(os.environ.get(STEP_SUMMARY))
        channel = node.workerinput[CHANNEL] = node.gateway.newchannel()
        channel.setcallback(self._plans.append)

    @pytest.hookimpl(optionalhook=True)
    def pytest_xdist_node_collection_finished(self, node: Any) -> None:
        if self._plans:
            self._startup().take_plan(self._plans[0])
            self._startup().other_tests.add_worker(node)


def _names_thresholds(config: pytest.Config) -> bool:
    if config.args_source is pytest.Config.ArgsSource.INVOCATION_DIR:
        return False
    # Local, since a run that names no path has no use for it.
    from pytest_imgdiag.plugin.threshold_paths import named_thresholds

    return bool(named_thresholds(config, has_target=False))
