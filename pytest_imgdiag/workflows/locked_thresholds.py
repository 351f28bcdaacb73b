"""Loads threshold files for a run that is about to rewrite them."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from pytest_imgdiag.budgets.reading.load import load_thresholds, threshold_files
from pytest_imgdiag.budgets.rules import Thresholds
from pytest_imgdiag.files import StrPath, locked


@contextmanager
def locked_thresholds(paths: Sequence[StrPath]) -> Iterator[Thresholds]:
    """Read the files afresh, and keep other runs from rewriting them until the block ends.

    Measure before the block, so that other runs wait only for the editing.
    """
    with locked(file for path in paths for file in threshold_files(path)):
        # The names of metrics were checked when the run first loaded these files.
        yield load_thresholds(*paths, extra_metrics=None)
