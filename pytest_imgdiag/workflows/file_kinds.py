"""Tells by its content whether a file is one of our inputs, or the result of a gate."""

import os
import re
from contextlib import suppress
from pathlib import Path

from pytest_imgdiag.errors import BadFileError, MergeConflictError
from pytest_imgdiag.files import StrPath, read_file, read_start, unwatched
from pytest_imgdiag.folders import is_yaml

SNAPSHOT, THRESHOLD_FILE = "a snapshot", "a threshold file"

# These kinds are safe even where a run never finds them, or only a fixture opens them.
_INPUT_KINDS = {
    b"imgsnap\n": SNAPSHOT,
    b"art\n": "an image",
    b"dex\n": "a dex file",
    b"cdex": "a dex file",
    b"vdex": "a vdex file",
    b"PK\3\4": "a jar or an APK",
    b"pro\0": "a profile",
    b"JAVA PROFILE ": "a heap dump",
}
_RESULT_STARTS = (
    rb"(<\?xml[^>]*>\s*)?<testsuites?[\s/>]",
    rb'\{"schema": \d+, "(target|processes)": ',
    rb'\{\n  "(.*all_processes\.count|rules\.\w+)": \d',
    # A workspace may still hold a summary that the first release wrote.
    rb"## (Dirty pages|Boot image memory)",
    rb"target,file,rule,outcome,",
    rb"(?s:\s*<!DOCTYPE html>.*<title>[^<]*imgdiag report</title>)",
)
# Text has no fixed start, but ends with the tally.
_RESULT_END = rb"(?m)^[A-Z][\w ,]+\. [\d,]+ rules?: [\w ,]+\.\n\Z"
_END_BYTES = 256


def input_kind(path: Path) -> str | None:
    """Return what a message calls the file, such as ``a snapshot``, or ``None`` for no input."""
    if is_yaml(path) and os.path.isfile(path) and may_hold_rules(path):
        return THRESHOLD_FILE
    if not (start := _start_of(path)):
        return None
    if path.suffix == ".py":
        return "a Python file"
    return next((kind for magic, kind in _INPUT_KINDS.items() if start.startswith(magic)), None)


def may_hold_rules(path: Path) -> bool:
    """Return whether a file is a threshold file, or YAML whose keys a merge conflict hides."""
    # Few runs need to pay for importing the reader.
    from pytest_imgdiag.budgets.reading.load import is_threshold_file
    from pytest_imgdiag.budgets.reading.yaml_tree import MAX_FILE_BYTES

    # Looking at a file does not make it an input of the run.
    with unwatched():
        try:
            read_file(path, limit=MAX_FILE_BYTES)
        except BadFileError as error:
            return is_yaml(path) and isinstance(error, MergeConflictError)
        return is_threshold_file(path)


def holds_a_result(path: StrPath) -> bool:
    if not (start := _start_of(path)):
        return False
    if any(re.match(pattern, start) for pattern in _RESULT_STARTS):
        return True
    with open(path, "rb") as stream:
        stream.seek(max(0, os.path.getsize(path) - _END_BYTES))
        return bool(re.search(_RESULT_END, stream.read(_END_BYTES)))


def _start_of(path: StrPath) -> bytes:
    with suppress(BadFileError):
        return read_start(path) if os.path.isfile(path) else b""
    return b""
