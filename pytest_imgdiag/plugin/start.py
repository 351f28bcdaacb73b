"""Sets up a run that has a target or threshold files."""

import os
from contextlib import suppress
from pathlib import Path

import pytest

from pytest_imgdiag.errors import ImgdiagError
from pytest_imgdiag.plugin.distribution import Distribution
from pytest_imgdiag.plugin.fixtures import RUN
from pytest_imgdiag.plugin.results import Results, runs_tests
from pytest_imgdiag.plugin.rules import Collection
from pytest_imgdiag.plugin.run import Run
from pytest_imgdiag.plugin.settings import read_settings
from pytest_imgdiag.plugin.tally import Tally
from pytest_imgdiag.workflows.gate import discard_stale


def start(config: pytest.Config) -> None:
    writes_results = runs_tests(config) and not hasattr(config, "workerinput")
    try:
        settings = read_settings(config)
        for path in settings.outputs.values() if writes_results else ():
            discard_stale(path)
        run = config.stash[RUN] = Run(settings, config.rootpath)
    except ImgdiagError as error:
        # pytest writes no JUnit file when a session fails to start.
        if junit := config.getoption("xmlpath", None):
            with suppress(ImgdiagError):
                discard_stale(Path(os.path.expanduser(os.path.expandvars(junit))))
        raise pytest.UsageError(f"imgdiag: {error}") from error
    tally = Tally(run)
    parts = [run, tally, Collection(run), Distribution(run)]
    if writes_results:
        parts.append(Results(run, tally))
    for part in parts:
        config.pluginmanager.register(part, f"imgdiag-{type(part).__name__.lower()}")
