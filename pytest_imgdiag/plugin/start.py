"""Sets up a run that has a target or threshold files, as early as its target is known."""

from __future__ import annotations

import os
from collections.abc import Generator, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from functools import cached_property
from pathlib import Path
from typing import Any

import pytest

from pytest_imgdiag.errors import ImgdiagError
from pytest_imgdiag.plugin.collection import Collection, Plan, files_with_named_ids
from pytest_imgdiag.plugin.distribution import keep_targets_together
from pytest_imgdiag.plugin.fixture_targets import (
    FixtureTarget,
    find_fixture_targets,
    overrides_left_out,
)
from pytest_imgdiag.plugin.fixtures import ATTACHMENTS, GATE, TARGET_FIXTURE
from pytest_imgdiag.plugin.ignored_files import ignored_files
from pytest_imgdiag.plugin.options import CHANNEL
from pytest_imgdiag.plugin.other_tests import OtherTests, WaitingRules
from pytest_imgdiag.plugin.pytest_internals import suppress_junit_file
from pytest_imgdiag.plugin.results import Results
from pytest_imgdiag.plugin.settings import (
    FORMATS,
    LOOK_ONLY,
    Settings,
    outputs_of,
    read_settings,
    runs_tests,
    with_thresholds,
)
from pytest_imgdiag.plugin.state import PluginState
from pytest_imgdiag.plugin.threshold_paths import named_thresholds
from pytest_imgdiag.plugin.whole_suite import why_not_all_collected
from pytest_imgdiag.plugin.worker_results import WorkerResults
from pytest_imgdiag.text import printable
from pytest_imgdiag.workflows.attachment import Attachment
from pytest_imgdiag.workflows.outputs import Outputs
from pytest_imgdiag.workflows.termination import interrupted_by_termination


def discard_stale_early(options: Mapping[str, Any]) -> None:
    """An unknown flag, a missing path or a broken conftest.py ends pytest before a run starts."""
    if not any(map(options.get, LOOK_ONLY)):
        keys = ["xmlpath", *(f"imgdiag_{name}" for name in FORMATS)]
        paths = {key: os.path.expanduser(options.get(key) or "") for key in keys}
        # A run that does start tries again, and says what is wrong.
        with suppress(ImgdiagError):
            Outputs(paths, step_summary=True).discard_stale()


class _RulesComeLater(pytest.File):
    """Stands for a named threshold file while a fixture may still turn up."""

    def collect(self) -> list[pytest.Item]:
        return []


class Startup:
    """Starts the run: before collection if flags give the target, and otherwise after it."""

    def __init__(
        self,
        session: pytest.Session,
        collectors: Sequence[pytest.Collector],
        files: Mapping[Path, bool],
        modules: Mapping[Path, bool],
    ) -> None:
        self._config, self._collectors, self._files = session.config, collectors, files
        self._modules = modules
        self._is_worker = hasattr(session.config, "workerinput")
        self._has_started = False
        self._state: PluginState | None = None
        self._collection: Collection | None = None
        self._results: Results | None = None
        self._plan: Plan | None = None
        self._remarks: list[str] = []
        self.other_tests = OtherTests()

    def prepare(self) -> None:
        self.follow_collection()
        with self._refusing():
            if self._settings.target.is_given:
                self._start({})

    def follow_collection(self) -> None:
        if not self._config.pluginmanager.is_registered(self):
            self._config.pluginmanager.register(self, "imgdiag-startup")

    def take_plan(self, message: str) -> None:
        """Adopt the plan of a worker, since an xdist controller collects nothing itself."""
        if self._plan:
            return
        self.follow_collection()
        plan = self._plan = Plan.from_json(message)
        with self._refusing():
            if plan.error:
                raise ImgdiagError(plan.error)
            self._start(dict.fromkeys(plan.fixture_labels))
            if self._results:
                self._results.plan = plan
                scheduler = keep_targets_together(self._config, plan.label_by_id)
                # No test can change a snapshot, or reach a fixture's processes on another worker.
                target = self._settings.target
                if scheduler and target.is_given and not target.snapshots:
                    self.other_tests.follow(scheduler, plan.label_by_id)
                    self._config.pluginmanager.register(self.other_tests, "imgdiag-other-tests")

    @pytest.hookimpl(wrapper=True)
    def pytest_collect_file(
        self, file_path: Path, parent: pytest.Collector
    ) -> Generator[None, list[pytest.Collector], list[pytest.Collector]]:
        collectors = yield
        if not parent.session.isinitpath(file_path):
            return collectors
        if self._collection is None and file_path in named_thresholds(self._config, False):
            if file_path.resolve() not in files_with_named_ids(self._config):
                return [_RulesComeLater.from_parent(parent, path=file_path)]
            self._start_after_collection()
        if self._collection and (collector := self._collection.collector_of(parent, file_path)):
            return [collector]
        return collectors

    # Outermost, so that -k and --deselect see the rules, and no reordering comes after.
    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_collection_modifyitems(
        self, session: pytest.Session, items: list[pytest.Item]
    ) -> Generator[None]:
        self._start_after_collection()
        if self._collection is None:
            if self._plan and self._plan.error:
                items.clear()
            return (yield)
        self._collection.add_rules(session, items)
        yield
        self._plan = self._collection.arrange(items)
        self._name_omissions(self._plan, items)
        if self._settings.update:
            self._plan.uncollected = why_not_all_collected(self._config, self._modules)
        if self._results:
            self._results.plan = self._plan
        return None

    # Ahead of xdist's own message, upon which the controller starts to schedule.
    @pytest.hookimpl(tryfirst=True)
    def pytest_collection_finish(self) -> None:
        if channel := getattr(self._config, "workerinput", {}).get(CHANNEL):
            channel.send((self._plan or Plan()).to_json())

    @pytest.hookimpl(wrapper=True)
    def pytest_fixture_setup(self, fixturedef: pytest.FixtureDef[Any]) -> Generator[None, Any, Any]:
        value = yield
        if fixturedef.argname == TARGET_FIXTURE and isinstance(value, Attachment):
            value.options = self._settings.applied_to(value.options)
        return value

    @pytest.hookimpl
    def pytest_terminal_summary(self, terminalreporter: Any) -> None:
        for remark in self._remarks:
            terminalreporter.line(printable(f"imgdiag: {remark}"))

    @cached_property
    def _settings(self) -> Settings:
        return read_settings(self._config)

    @cached_property
    def _outputs(self) -> Outputs:
        return outputs_of(self._config)

    def _name_omissions(self, plan: Plan, items: Sequence[pytest.Item]) -> None:
        run = self._state
        assert run
        if run.has_target:
            files = run.gate.thresholds.files if run.gate else []
            plan.notes, plan.problems = ignored_files(self._config, self._files, files)
        if run.rules:
            targets = list(filter(None, run.fixture_targets.values()))
            left_out = overrides_left_out(self._collectors, items, targets)
            plan.notes += [f"no rule judged {each}" for each in left_out]

    def _start_after_collection(self) -> None:
        if self._has_started:
            return
        try:
            with self._refusing():
                self._start(find_fixture_targets(self._collectors))
        except pytest.UsageError as error:
            if not self._is_worker:
                raise
            # A worker that raised would look as if it had crashed.
            self._plan = Plan(error=str(error.__cause__ or error))

    def _start(self, fixture_targets: Mapping[str, FixtureTarget | None]) -> None:
        if self._has_started:
            return
        self._has_started = True
        config = self._config
        settings = with_thresholds(self._settings, config, bool(fixture_targets))
        if not (settings.target.is_given or fixture_targets or settings.thresholds):
            return
        with self._outputs.guarding():
            # A controller lacks the hooks of the conftest files that only its workers load.
            run = PluginState(
                settings,
                config.rootpath,
                fixture_targets,
                any_metric=bool(self._plan),
                detail=config.getoption("verbose") > 1,
            )
        if remark := run.require_target():
            self._remarks.append(remark)
            return
        handlers = ExitStack()
        config.add_cleanup(handlers.close)
        handlers.enter_context(interrupted_by_termination())
        config.stash[ATTACHMENTS], config.stash[GATE] = run.attachments, run.gate
        self._state, self._collection, gathered = (
            run,
            Collection(run),
            WorkerResults(run, self._is_worker),
        )
        parts = [run, gathered, self._collection]
        if CHANNEL in getattr(config, "workerinput", ()):
            parts.append(WaitingRules())
        if runs_tests(config) and not self._is_worker:
            self._outputs.discard_stale()
            self._results = Results(run, gathered)
            parts.append(self._results)
        for part in parts:
            config.pluginmanager.register(part, f"imgdiag-{type(part).__name__.lower()}")

    @contextmanager
    def _refusing(self) -> Iterator[None]:
        """A run that cannot start leaves no result, neither an old one nor an empty one."""
        try:
            yield
        except (ImgdiagError, pytest.UsageError) as error:
            # pytest would still write its JUnit file, with no case in it.
            suppress_junit_file(self._config)
            if runs_tests(self._config) and not self._is_worker:
                with suppress(ImgdiagError, pytest.UsageError):
                    self._outputs.discard_stale()
            if isinstance(error, pytest.UsageError):
                raise
            raise pytest.UsageError(f"imgdiag: {error}") from error
