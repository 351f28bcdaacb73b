"""The history folder: ``RELEASE/DEVICE/ABI/RUN.json``.

Every run is a new file, so jobs that record at once, or on two branches, never collide.
"""

import os
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import cached_property
from itertools import chain, product
from pathlib import Path
from urllib.parse import quote, unquote

from pytest_imgdiag.errors import BadFileError, MeasurementError, UsageError, require_argument
from pytest_imgdiag.files import StrPath, naming_read_errors, write_file
from pytest_imgdiag.grouping import grouped
from pytest_imgdiag.history.baseline import Baseline
from pytest_imgdiag.history.former_paths import former_paths
from pytest_imgdiag.history.run_file import read_run, run_to_text
from pytest_imgdiag.history.runs import Run
from pytest_imgdiag.text import printable

MAX_FOLDER_NAME = 255
_VERSION = re.compile(r"[vV]?\d{1,255}(\.\d{1,255})*")
# Windows drops a name's last dot, and takes these names for devices whatever their suffix.
_UNFIT_FOR_WINDOWS = re.compile(r"\.$|^(?=(?:con|prn|aux|nul|com\d|lpt\d)(?:%20)*(?:\.|$)).", re.I)
_RUN_NAME = re.compile(r"\d{8}T\d{6}[Z+\d]*-[0-9a-f]{8}\.json")


class History:
    """The releases that a folder holds. Runs are read when they are first needed."""

    def __init__(self, folder: StrPath) -> None:
        self.folder = Path(folder)

    @cached_property
    def runs(self) -> list[Run]:
        """Return all the runs, in the order in which they were recorded."""
        return _read_runs([self.folder], "[!.]*/*/*/[!.]*.json")

    @cached_property
    def releases(self) -> list[str]:
        """Oldest first: as versions if all are numbers with dots, else as first recorded."""
        names = list(dict.fromkeys(run.release for run in self.runs))
        if all(_VERSION.fullmatch(name) for name in names):
            names.sort(key=lambda name: [int(part) for part in name.lstrip("vV").split(".")])
        return names

    def runs_of(self, release: str) -> list[Run]:
        """The runs of a release. It is an error if there is none."""
        runs = _read_runs([self.folder / name for name in _spellings(release)], "*/*/[!.]*.json")
        runs = [run for run in runs if run.release == release]
        if not runs:
            known = sorted(unquote(path.name) for path in self.folder.glob("[!.]*/"))
            message = (
                f"{self.folder} has no release {release!r} (it has {', '.join(known) or 'none'}); "
                "store one with `imgdiag record`"
            )
            raise MeasurementError(printable(message))
        return runs

    def baseline(self, release: str) -> Baseline:
        """Return a release as a baseline, which ``check`` needs for growth rules."""
        return Baseline(release, self.runs_of(release))

    def add(self, runs: Sequence[Run], *, replace: bool = False) -> list[Path]:
        """Store runs. With ``replace``, the earlier ones of their release, device and ABI go."""
        paths = [self._new_path(run) for run in runs]
        for run in runs:
            run.former_paths = former_paths(run, self._latest_beside(run))
        earlier = {
            old
            for run in (runs if replace else ())
            for names in product(*map(_spellings, (run.release, run.device, run.abi)))
            for old in self.folder.joinpath(*names).glob("*.json")
            if _is_earlier_run(old, run)
        }
        for run, path in zip(runs, paths, strict=True):
            write_file(path, run_to_text(run))
        for old in earlier:
            try:
                old.unlink(missing_ok=True)
            except OSError as error:
                raise BadFileError(f"cannot replace {old}: {error.strerror}") from error
        return paths

    def _latest_beside(self, run: Run) -> Iterator[Run]:
        """The runs of its ABI in the two other releases that were recorded last."""
        files = self.folder.glob(f"[!.]*/*/{_folder_name(run.abi)}/[!.]*.json")
        newest_first = sorted(files, key=lambda path: path.name, reverse=True)
        by_release = grouped((path.parents[2].name, path) for path in newest_first)
        others = [own for name, own in by_release.items() if name not in _spellings(run.release)]
        for path in chain.from_iterable(others[:2]):
            # A damaged run must not stop a recording. It is named when it is next read.
            with suppress(BadFileError):
                yield read_run(path)

    def _new_path(self, run: Run) -> Path:
        time = re.sub(r"[-:]|\..*", "", run.recorded_at)
        folders = map(_folder_name, (run.release, run.device, run.abi))
        return self.folder.joinpath(*folders, f"{time}-{os.urandom(4).hex()}.json")


def load_history(folder: StrPath) -> History:
    """Open the history in a folder. If the folder does not exist, the history is empty."""
    require_argument("folder", folder, str | os.PathLike, "text or a Path")
    with naming_read_errors(folder), suppress(FileNotFoundError):
        try:
            os.listdir(folder)
        except NotADirectoryError:
            message = f"{os.fspath(folder)} is a file, but a history is a folder"
            raise BadFileError(message) from None
    return History(folder)


def files_beside(run_file: Path) -> list[Path]:
    """What is read as a run of the same release, device and ABI."""
    return sorted(run_file.parent.glob("[!.]*.json"))


def _is_earlier_run(path: Path, run: Run) -> bool:
    """Tell whether a file is an earlier run that this one replaces.

    Only a file whose name ``add`` made can be one, so a user's copy of a run stays.
    """
    if not _RUN_NAME.fullmatch(path.name):
        return False
    try:
        old = read_run(path)
    except BadFileError:
        # Replacing is the way to mend a damaged run.
        return True
    return (old.release, old.device, old.abi) == (run.release, run.device, run.abi)


def check_release_name(release: str) -> None:
    _folder_name(release)


def _folder_name(name: str) -> str:
    """Encode a name as that of a visible folder which every operating system allows."""
    require_argument("a release's name", name, str, "text")
    quoted = _UNFIT_FOR_WINDOWS.sub(lambda unfit: f"%{ord(unfit[0]):02X}", _quoted(name))
    if not name.strip() or len(quoted) > MAX_FOLDER_NAME:
        raise UsageError(f"{name[:60]!r} cannot name a release: use 1 to {MAX_FOLDER_NAME} letters")
    return quoted


def _quoted(name: str) -> str:
    return re.sub(r"^\.", "%2E", quote(name, safe="", errors="surrogatepass"))


def _spellings(name: str) -> list[str]:
    """The folders that may hold a name's runs. The first release made no allowance for Windows."""
    return list(dict.fromkeys([_folder_name(name), _quoted(name)]))


def _read_runs(folders: Sequence[Path], pattern: str) -> list[Run]:
    runs = [read_run(path) for folder in folders for path in sorted(folder.glob(pattern))]
    return sorted(runs, key=lambda run: run.recorded_at)
