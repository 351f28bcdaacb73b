"""This machine as a target."""

import errno
import io
import mmap
import os
import signal
import subprocess
import sys
import time
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress
from functools import cached_property, partial
from itertools import chain

from pytest_imgdiag.art.loading.file_source import host_tree, read_host_file
from pytest_imgdiag.capture.targets.base import (
    Fault,
    Output,
    ReadBlocks,
    ReadFailure,
    ReadFile,
    ReadLines,
    Request,
    RunningScript,
    rows_by_process,
)
from pytest_imgdiag.capture.targets.live import LiveTarget
from pytest_imgdiag.capture.targets.local_script import local_script
from pytest_imgdiag.capture.targets.procfs import ProcessStat, listed_stat, parse_stats, proc_path
from pytest_imgdiag.cores import on_two_cores
from pytest_imgdiag.errors import BadFileError, MeasurementError
from pytest_imgdiag.snapshot.model import TargetInfo

STOP_TIMEOUT_SECONDS = 10

# Its input ends when this process does, however that happens.
_RESUMER = 'trap "" HUP INT TERM; read -r _; kill -CONT "$@"'
_FAULTS = {
    **dict.fromkeys((errno.EACCES, errno.EPERM), Fault.DENIED),
    **dict.fromkeys((errno.EIO, errno.ENOMEM, errno.EMFILE, errno.ENFILE), Fault.SHORT),
}


class LocalTarget(LiveTarget):
    """The ``Target`` for this machine.

    It reads ``/proc/PID/mem``, since ``process_vm_readv`` would unshare each page that it reads.
    """

    @cached_property
    def info(self) -> TargetInfo:
        if sys.platform != "linux":
            raise MeasurementError("only Linux has processes to read; use --adb or --snapshot")
        return TargetInfo("local", mmap.PAGESIZE, os.uname().release)

    def _serve(self, requests: Sequence[Request]) -> list[bytes | ReadFailure]:
        def serve(rows: list[int]) -> list[tuple[int, bytes | ReadFailure]]:
            return [(row, _serve(requests[row])) for row in rows]

        served = on_two_cores(serve, list(rows_by_process(requests).values()))
        results = dict(chain.from_iterable(served))
        return [results[row] for row in range(len(requests))]

    def _read_stats(self, folder: str) -> bytes:
        return _read_stats(folder)

    def read_build_file(self, path: str) -> bytes | None:
        with suppress(BadFileError):
            return read_host_file(self._reachable(path))
        return None

    def build_files_under(self, folder: str) -> list[str]:
        return host_tree(folder).paths if os.path.isdir(folder) else []

    def run_script(self, script: str) -> Output:
        with self.start_script(script) as running:
            return running.finish()

    def start_script(self, script: str) -> AbstractContextManager[RunningScript]:
        return local_script(script)

    def signal(self, pids: Sequence[int], name: str) -> None:
        for pid in pids:
            try:
                os.kill(pid, signal.Signals[f"SIG{name}"])
            except ProcessLookupError:
                continue
            except PermissionError as error:
                raise MeasurementError(
                    f"cannot signal process {pid}: permission denied; run as root"
                ) from error

    @contextmanager
    def paused(self, pids: Sequence[int]) -> Iterator[None]:
        running = [pid for pid in pids if pid != os.getpid() and not _is_still(pid)]
        with subprocess.Popen(
            ["/bin/sh", "-c", _RESUMER, "sh", *map(str, running)],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            start_new_session=True,
        ) as resumer:
            try:
                self.signal(running, "STOP")
                _wait_until_still(running)
                yield
            finally:
                self.signal(running, "CONT")
                resumer.kill()


def _serve(request: Request) -> bytes | ReadFailure:
    try:
        with open(request.path, "rb", buffering=0) as stream:
            if isinstance(request, ReadBlocks):
                return _read_blocks(stream, request)
            content = stream.readall()
    except OSError as error:
        return ReadFailure(_FAULTS.get(error.errno or 0, Fault.NOT_FOUND), request.path)
    if isinstance(request, ReadLines):
        return _lines_containing(content, request.containing)
    return content


def _read_blocks(stream: io.FileIO, request: ReadBlocks) -> bytes | ReadFailure:
    size, runs = request.block_size, request.runs
    lengths, offsets = [n * size for _, n in runs], [first * size for first, _ in runs]
    if len(runs) == 1:
        # Windows, where this reads the start of a file under --sysroot, has no pread.
        stream.seek(offsets[0])
        content = stream.read(lengths[0])
    else:
        content = b"".join(map(partial(os.pread, stream.fileno()), lengths, offsets))
    return content if len(content) == sum(lengths) else ReadFailure(Fault.SHORT, request.path)


def _lines_containing(content: bytes, needles: Sequence[str]) -> bytes:
    # Searching the whole text is several times faster than testing each line.
    lines = {}
    for needle in map(os.fsencode, needles):
        found = content.find(needle)
        while 0 <= found < len(content):
            start = content.rfind(b"\n", 0, found) + 1
            end = content.find(b"\n", found) + 1 or len(content)
            lines[start] = content[start:end]
            found = content.find(needle, end)
    return b"".join(lines[start] for start in sorted(lines))


def _read_stats(folder: str) -> bytes:
    try:
        names = os.listdir(folder)
    except (FileNotFoundError, ProcessLookupError):
        return b""
    stats = [_serve(ReadFile(f"{folder}/{name}/stat")) for name in names if name.isdigit()]
    return b"".join(map(listed_stat, stats))


def _threads(pid: int) -> list[ProcessStat]:
    return list(parse_stats(_read_stats(proc_path(pid, "task"))).values())


def _is_still(pid: int) -> bool:
    return all(thread.is_stopped or thread.has_exited for thread in _threads(pid))


def _wait_until_still(pids: Sequence[int]) -> None:
    deadline = time.monotonic() + STOP_TIMEOUT_SECONDS
    for pid in pids:
        while not _is_still(pid):
            if time.monotonic() > deadline:
                raise MeasurementError(f"process {pid} did not stop in {STOP_TIMEOUT_SECONDS} s")
            time.sleep(0.002)
