"""Fetches a device's images, vdex files and jars, and asks about each only once in a capture."""

import re
import shlex
from collections.abc import Callable, Iterable, Sequence
from functools import partial

from pytest_imgdiag.art.loading.file_source import MAX_FILE_SIZE
from pytest_imgdiag.capture.targets.adb import file_cache
from pytest_imgdiag.capture.targets.adb.batch import ShellStep, command_step, run_steps
from pytest_imgdiag.capture.targets.adb.reads import can_exist
from pytest_imgdiag.capture.targets.adb.root import RootShell
from pytest_imgdiag.capture.targets.base import ReadBlocks, ReadFailure, ReadFile, Request
from pytest_imgdiag.dex.excerpt import BLOCK_SIZE, Excerpt
from pytest_imgdiag.dex.tables import fetch_headers, fetch_tables
from pytest_imgdiag.errors import BadFileError, MeasurementError
from pytest_imgdiag.text import printable

# The mode, links, owner, group and size.
_LISTED_FILE = re.compile(rb"-\S+(?: +\d+){3} +(\d{1,19}) ")


class BuildFiles:
    def __init__(
        self, shell: RootShell, serve: Callable[[Sequence[Request]], list[bytes | ReadFailure]]
    ) -> None:
        self._shell = shell
        self._serve = serve
        self._missing: set[str] = set()
        self._present: set[str] = set()
        self._checksums: dict[str, str] = {}

    def forget(self) -> None:
        """Forget what is known of the files, which may have changed since the last capture."""
        self._missing, self._present, self._checksums = set(), set(), {}

    def expect(self, choices: Sequence[Sequence[str]], *, whole: bool) -> None:
        """Look for all the paths in one round trip, and hash the first of each in another."""
        paths = self._unknown((path for paths in choices for path in paths), self._present)
        steps = [ShellStep(f"[ -f {shlex.quote(path)} ]") for path in paths]
        for path, result in zip(paths, run_steps(self._shell, steps), strict=True):
            (self._missing if result.status else self._present).add(path)
        if whole:
            found = ([path for path in paths if path in self._present] for paths in choices)
            self._hash(paths[0] for paths in found if paths)

    def read(self, path: str) -> bytes | None:
        self._hash([path])
        if not (checksum := self._checksums.get(path)):
            return None
        if (cached := file_cache.load(checksum)) is not None:
            return cached
        (content,) = self._serve([ReadFile(path)])
        if isinstance(content, ReadFailure) or file_cache.checksum_of(content) != checksum:
            raise MeasurementError(
                f"on {self._shell.device.label}, {printable(path)} arrived cut short or changed, "
                "and fails its checksum"
            )
        file_cache.store(checksum, content)
        file_cache.prune()
        return content

    def read_dex_tables(self, path: str) -> bytes | None:
        """Read only the parts of a file that hold the names in its dex files.

        The file is not hashed: its headers hold checksums of each dex, and key the cache.
        """
        if not (size := self._size(path)) or size > MAX_FILE_SIZE:
            return None
        excerpt = Excerpt(size, partial(self._read_blocks, path, size))
        dex_files = fetch_headers(excerpt, printable(path))
        if dex_files is None:
            return self.read(path)
        key = file_cache.checksum_of(excerpt.to_bytes())
        if cached := file_cache.load_excerpt(key):
            excerpt.restore(cached)
        fetch_tables(excerpt, dex_files)
        if not cached:
            file_cache.store_excerpt(key, excerpt.to_bytes())
            file_cache.prune()
        return excerpt.buffer[:]

    def _unknown(self, paths: Iterable[str], known: Iterable[str]) -> list[str]:
        settled = self._missing.union(known)
        return [path for path in dict.fromkeys(paths) if path not in settled and can_exist(path)]

    def _hash(self, paths: Iterable[str]) -> None:
        wanted = self._unknown(paths, self._checksums)
        steps = [command_step("sha1sum", "--", path) for path in wanted]
        for path, result in zip(wanted, run_steps(self._shell, steps), strict=True):
            if not result.status and (found := re.search(rb"[0-9a-f]{40}", result.output)):
                self._checksums[path] = found[0].decode()
            else:
                self._missing.add(path)

    def _size(self, path: str) -> int | None:
        if not self._unknown([path], ()):
            return None
        # Android 7's stat cannot follow a link.
        (result,) = run_steps(self._shell, [command_step("ls", "-lnL", "--", path)])
        listed = _LISTED_FILE.match(result.output)
        return int(listed[1]) if listed else None

    def _read_blocks(self, path: str, size: int, runs: list[tuple[int, int]]) -> bytes:
        """Read runs of blocks from a file, whose last block may be short."""
        whole_blocks, rest = divmod(size, BLOCK_SIZE)
        whole = [(first, min(count, whole_blocks - first)) for first, count in runs]
        requests = [ReadBlocks(path, BLOCK_SIZE, [run for run in whole if run[1]])]
        if whole != runs:
            requests.append(ReadBlocks(path, 1, [(size - rest, rest)]))
        content = b""
        for result in self._serve(requests):
            if isinstance(result, ReadFailure):
                raise BadFileError(f"cannot read {printable(result.detail)}")
            content += result
        return content
