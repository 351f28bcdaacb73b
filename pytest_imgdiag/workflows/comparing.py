"""Finding the two sides of a comparison: releases, JSON reports or snapshots."""

import json
import os
from pathlib import Path

from pytest_imgdiag.budgets.history import load_history
from pytest_imgdiag.budgets.runs import Run, runs_of
from pytest_imgdiag.errors import BadFileError
from pytest_imgdiag.files import read_file, read_start
from pytest_imgdiag.metrics.from_json import report_from_json
from pytest_imgdiag.metrics.report import Report
from pytest_imgdiag.workflows.measuring import take_report
from pytest_imgdiag.workflows.targets import TargetOptions

MAX_REPORT_BYTES = 1 << 30
# Both the suffix of a snapshot and its first bytes.
_SNAPSHOT = "imgsnap"


def load_side(name: str, history: Path | None) -> list[Run]:
    """The runs of a file or, if there is none of this name, of a release."""
    if os.path.isfile(name):
        runs = runs_of(_load_report(Path(name)), name)
        if not runs:
            raise BadFileError(f"{name} holds no process")
        return runs
    if history is None:
        raise BadFileError(f"there is no file {name}; if it is a release, give --history DIR")
    return load_history(history).runs_of(name)


def _load_report(path: Path) -> Report:
    start = read_start(path)
    # JSON may have a byte order mark, and be UTF-16.
    is_json = start.lstrip(b"\xef\xbb\xbf\xfe\xff\0 \t\r\n").startswith((b"{", b"["))
    if start.startswith(_SNAPSHOT.encode()) or (path.suffix == f".{_SNAPSHOT}" and not is_json):
        return take_report(TargetOptions(snapshots=(path,)))

    def refuse_other_kinds(_: bytes) -> None:
        if not is_json:
            raise BadFileError(f"{path} is neither a snapshot nor a JSON report")

    content = read_file(path, limit=MAX_REPORT_BYTES, check_start=refuse_other_kinds)
    try:
        document = json.loads(content)
    except (ValueError, RecursionError) as error:
        raise BadFileError(f"{path} is neither a snapshot nor a JSON report: {error}") from error
    return report_from_json(document, str(path))
