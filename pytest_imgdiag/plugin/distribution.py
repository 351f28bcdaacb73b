"""Under pytest-xdist, everything that touches one target runs on one worker, in order."""

from __future__ import annotations

from collections.abc import Generator
from typing import Any

import pytest

from pytest_imgdiag.plugin.rules import label_of
from pytest_imgdiag.plugin.run import Run

_CHANNEL = "imgdiag_channel"


class Distribution:
    """The controller collects nothing, so its workers tell it which target each item has."""

    def __init__(self, run: Run) -> None:
        self._run = run
        self._target_of: dict[str, str] = {}

    @pytest.hookimpl(optionalhook=True)
    def pytest_configure_node(self, node: Any) -> None:
        channel = node.workerinput[_CHANNEL] = node.gateway.newchannel()
        channel.setcallback(self._target_of.update)

    # Ahead of xdist's own message, upon which the controller starts to schedule.
    @pytest.hookimpl(tryfirst=True)
    def pytest_collection_finish(self, session: pytest.Session) -> None:
        if channel := getattr(session.config, "workerinput", {}).get(_CHANNEL):
            labels = {item.nodeid: label_of(self._run, item) for item in session.items}
            channel.send({nodeid: label for nodeid, label in labels.items() if label is not None})

    @pytest.hookimpl(optionalhook=True, wrapper=True)
    def pytest_xdist_make_scheduler(
        self, config: pytest.Config, log: Any
    ) -> Generator[None, Any, Any]:
        from xdist.scheduler import LoadScheduling, LoadScopeScheduling, WorkStealingScheduling

        scheduler: Any = yield
        if isinstance(scheduler, LoadScopeScheduling):
            usual_scope: Any = scheduler._split_scope
        elif isinstance(scheduler, LoadScheduling | WorkStealingScheduling):
            scheduler, usual_scope = LoadScopeScheduling(config, log), str
        else:
            return scheduler

        def scope_of(nodeid: str) -> object:
            label = self._target_of.get(nodeid)
            return usual_scope(nodeid) if label is None else f"imgdiag:{label}"

        scheduler._split_scope = scope_of
        return scheduler
