"""Keeps a run's outputs off its inputs and off each other, and removes stale results."""

import os
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from pytest_imgdiag.errors import BadFileError, UsageError
from pytest_imgdiag.files import StrPath, is_stream, refuse_read_only, watched_by
from pytest_imgdiag.folders import is_yaml
from pytest_imgdiag.workflows.file_kinds import THRESHOLD_FILE, holds_a_result, input_kind
from pytest_imgdiag.workflows.flags import DEFAULT_THRESHOLDS, STEP_SUMMARY


class Outputs:
    """The files that one run will write, by the flag that names each. ``None`` is not given.

    ``inputs`` are files, and ``thresholds`` files or folders. Inputs that the run only finds
    later, such as the bases of threshold files, are caught by ``guarding``. ``writes`` is the kind
    of input that the run makes, and so may replace.
    """

    def __init__(
        self,
        paths: Mapping[str, StrPath | None],
        *,
        inputs: Iterable[StrPath | None] = (),
        thresholds: Iterable[StrPath] = (),
        history: StrPath | None = None,
        step_summary: bool = False,
        writes: str | None = None,
    ) -> None:
        summary = {STEP_SUMMARY: os.environ.get(STEP_SUMMARY)} if step_summary else {}
        self._paths = {flag: path for flag, path in {**paths, **summary}.items() if path}
        for path in map(str, self._paths.values()):
            if "\0" in path:
                raise BadFileError(f"cannot write {path!r}: it is no valid path")
        self._thresholds = [path for path in thresholds if path]
        self._inputs = [*filter(None, inputs), *self._thresholds]
        if writes != THRESHOLD_FILE:
            # Whether or not this run reads the usual folder, the next gate will.
            self._thresholds.append(DEFAULT_THRESHOLDS)
        self._history, self._writes = history, writes

    def discard_stale(self) -> None:
        """Remove earlier results, so that they cannot pass for this run's if it fails.

        What is an input, or is no result of a gate, stays.
        """
        logs = [path for flag, path in self._paths.items() if not self._is_replaced(flag)]
        for path in self._paths.values():
            is_kept = self._input_at(path) or any(_same_file(path, log) for log in logs)
            if not is_kept and holds_a_result(path):
                refuse_read_only(path)
                try:
                    Path(path).resolve().unlink(missing_ok=True)
                except OSError as error:
                    raise BadFileError(f"cannot replace {path}: {error.strerror}") from error

    @contextmanager
    def guarding(self) -> Iterator[None]:
        """Raise ``UsageError`` for a clash: now, or when the block comes to read an output."""
        self.check()
        with watched_by(self):
            yield

    def check(self) -> None:
        """Raise if an output is a known input, another output or a read-only file."""
        earlier: list[str] = []
        for flag, path in self._paths.items():
            if what := self._input_at(path):
                raise _clash(flag, path, what)
            if self._is_replaced(flag):
                refuse_read_only(path)
            for other in earlier:
                replaces = self._is_replaced(flag) or self._is_replaced(other)
                if replaces and _same_file(path, self._paths[other]):
                    raise UsageError(
                        f"{other} and {flag} are the same file, {self._paths[other]}; "
                        "give each its own"
                    )
            earlier.append(flag)

    def before_read(self, path: StrPath) -> None:
        for flag, output in self._paths.items():
            if os.path.isfile(output) and _same_file(path, output):
                self._inputs.append(path)
                raise _clash(flag, output, f"the input {os.fspath(path)}")

    def before_write(self, path: StrPath) -> None:
        # A gate turns a refused read into verdicts, and goes on to write them.
        if any(_same_file(path, output) for output in self._paths.values()):
            self.check()

    def _is_replaced(self, flag: str) -> bool:
        return flag != STEP_SUMMARY and not is_stream(self._paths[flag])

    def _input_at(self, output: StrPath) -> str | None:
        if os.path.exists(output) and not os.path.isfile(output):
            return None
        for path in self._inputs:
            if _same_file(path, output):
                return f"the input {os.fspath(path)}"
        for place in Path(os.path.abspath(output)), Path(os.path.realpath(output)):
            for folder in self._thresholds if is_yaml(place) else ():
                if any(_same_file(folder, parent) for parent in place.parents):
                    return f"a threshold file of {os.fspath(folder)}"
            # A run is RELEASE/DEVICE/ABI/RUN.json.
            is_like_a_run = place.suffix == ".json" and len(place.parents) > 3
            if self._history and is_like_a_run and _same_file(self._history, place.parents[3]):
                return f"a run of the history {os.fspath(self._history)}"
        kind = input_kind(Path(output))
        return None if kind == self._writes else kind


def _clash(flag: str, path: StrPath, what: str) -> UsageError:
    return UsageError(f"{flag} would replace {what}; name another file than {os.fspath(path)}")


def _same_file(first: StrPath, second: StrPath) -> bool:
    """Return whether two paths name one file, whether it exists or not."""
    try:
        return os.path.samefile(first, second)
    except OSError:
        return os.path.realpath(first) == os.path.realpath(second)
    except ValueError:
        return False
