"""Under pytest-xdist, the rules on a live target wait for the tests on the other workers.

Any test may write to the target, even one that uses none of our fixtures.
"""

from collections.abc import Callable, Generator, Mapping
from contextlib import suppress
from typing import Any

import pytest

from pytest_imgdiag.plugin.options import CHANNEL
from pytest_imgdiag.plugin.rules import RuleItem


class OtherTests:
    """Runs in the controller, and tells each worker when the tests without a target have ended."""

    def __init__(self) -> None:
        self._waiting: list[Any] = []
        # None if there is nothing to wait for.
        self._scheduler: Any = None
        self._label_by_id: Mapping[str, str] = {}

    def follow(self, scheduler: Any, label_by_id: Mapping[str, str]) -> None:
        """Hand the targets' items out last, so that no test is queued behind a waiting rule."""
        self._scheduler, self._label_by_id = scheduler, label_by_id
        scopes = dict.fromkeys(map(scheduler._split_scope, label_by_id))
        assign = scheduler._assign_work_unit

        def assign_targets_last(node: object) -> None:
            for scope in filter(scheduler.workqueue.__contains__, scopes):
                scheduler.workqueue.move_to_end(scope)
            assign(node)

        scheduler._assign_work_unit = assign_targets_last
        scheduler.schedule = self._telling_after(scheduler.schedule)
        scheduler.mark_test_complete = self._telling_after(scheduler.mark_test_complete)

    def add_worker(self, node: Any) -> None:
        self._waiting.append(node)
        if not self._scheduler:
            self._tell()

    @pytest.hookimpl(optionalhook=True)
    def pytest_testnodedown(self, node: Any) -> None:
        """A worker that crashed or stopped early leaves tests that may never end."""
        self._waiting = [each for each in self._waiting if each is not node]
        if self._scheduler and self._has_other_tests(self._scheduler.assigned_work.get(node, {})):
            self._scheduler = None
            self._tell()

    def _telling_after(self, step: Callable[..., None]) -> Callable[..., None]:
        def step_and_tell(*arguments: object) -> None:
            step(*arguments)
            if scheduler := self._scheduler:
                work = [scheduler.workqueue, *scheduler.assigned_work.values()]
                if not any(map(self._has_other_tests, work)):
                    self._tell()

        return step_and_tell

    def _has_other_tests(self, units: Mapping[str, Mapping[str, bool]]) -> bool:
        pending = (test for unit in units.values() for test, done in unit.items() if not done)
        return any(test not in self._label_by_id for test in pending)

    def _tell(self) -> None:
        while self._waiting:
            node = self._waiting.pop()
            # A worker with nothing left to do may have exited.
            with suppress(OSError):
                node.workerinput[CHANNEL].send("ended")


class WaitingRules:
    """Runs in a worker, and holds its first rule back until ``OtherTests`` lets it go."""

    def __init__(self) -> None:
        self._has_waited = False

    # Outermost, so that the wait is in no other plugin's timeout or forked child.
    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtest_protocol(self, item: pytest.Item) -> Generator[None, object, object]:
        if isinstance(item, RuleItem) and not self._has_waited:
            vars(item.config)["workerinput"][CHANNEL].receive()
            self._has_waited = True
        return (yield)
