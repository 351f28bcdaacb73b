"""A device behind adb, as a target."""

import os
import posixpath
import re
import time
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from functools import cached_property

from pytest_imgdiag.art.loading.file_source import BUILD_FILE_SUFFIXES
from pytest_imgdiag.capture.targets.adb.address import server_address
from pytest_imgdiag.capture.targets.adb.batch import ShellStep, command_step, run_steps
from pytest_imgdiag.capture.targets.adb.build_files import BuildFiles
from pytest_imgdiag.capture.targets.adb.device import find_device, with_retries
from pytest_imgdiag.capture.targets.adb.parallel_reads import read_in_lanes
from pytest_imgdiag.capture.targets.adb.pause import NO_SUCH_PROCESS, stopped
from pytest_imgdiag.capture.targets.adb.reader import CannotRunReaderError, Reader
from pytest_imgdiag.capture.targets.adb.reads import read_all
from pytest_imgdiag.capture.targets.adb.root import RootShell, find_root
from pytest_imgdiag.capture.targets.adb.script import leased_script
from pytest_imgdiag.capture.targets.base import (
    Output,
    ReadFailure,
    ReadFile,
    Request,
    RunningScript,
)
from pytest_imgdiag.capture.targets.live import LiveTarget
from pytest_imgdiag.capture.targets.procfs import listed_stat, parse_stats, split_stats
from pytest_imgdiag.errors import MeasurementError
from pytest_imgdiag.snapshot.model import TargetInfo
from pytest_imgdiag.text import printable

DEFAULT_TIMEOUT = 600.0

# Older Android has no getconf, and adbd on Linux has no getprop.
_FACTS = (
    ShellStep("getconf PAGESIZE 2>/dev/null;true"),
    ShellStep("t grep -m 1 KernelPageSize /proc/$$/smaps"),
    command_step("cat", "/proc/sys/kernel/osrelease"),
    ShellStep("getprop ro.product.cpu.abi 2>/dev/null||uname -m;true"),
    ShellStep("getprop ro.build.fingerprint 2>/dev/null;true"),
    # Up to Android 8 the dd on the path is toolbox's, whose 32-bit build cannot seek to 2 GiB.
    ShellStep("toybox dd if=/dev/zero bs=1 skip=0 count=1 2>/dev/null;true"),
)
_STOP_POLL_SECONDS = 0.02
# With hundreds of threads each, they still fit the 128 KiB that old kernels allow for arguments.
_PIDS_PER_GREP = 8
_FILES_PER_CAT = 500
_STAT_FILE = re.compile(r"/proc/\d+/stat")


class AdbTarget(LiveTarget):
    """The device with that serial, or ANDROID_SERIAL's, or the only one. Connects on first use.

    ``timeout`` bounds all the commands of one capture together. ``su`` is the command that gives
    root, such as ``su 0`` or ``su -c``, or ``none``; the default is to probe for one.
    """

    def __init__(
        self, serial: str | None = None, timeout: float = DEFAULT_TIMEOUT, su: str | None = None
    ) -> None:
        self._serial = serial or os.environ.get("ANDROID_SERIAL") or None
        self._timeout = timeout
        self._su = su
        self._reader: Reader | None = None
        self._reader_refusal: str | None = None

    @cached_property
    def _shell(self) -> RootShell:
        address = server_address()
        # Slow to import, and it fails on the bad port that server_address has just refused.
        from pytest_imgdiag.capture.targets.adb.server import Server

        device = find_device(Server(address), self._serial, self._timeout)
        return find_root(device, self._su)

    @property
    def root_route(self) -> str:
        """The su command in use, or ``none`` where adbd runs as root."""
        return self._shell.route

    @cached_property
    def _facts(self) -> list[str]:
        results = run_steps(self._shell, _FACTS)
        return [result.output.decode(errors="replace").strip() for result in results]

    @cached_property
    def _build_files(self) -> BuildFiles:
        return BuildFiles(self._shell, self._serve)

    @cached_property
    def info(self) -> TargetInfo:
        configured, mapped, kernel, abi, fingerprint, _ = self._facts
        serial = self._shell.device.serial
        page_size = self._page_size(configured, mapped)
        return TargetInfo(serial, page_size, kernel, fingerprint or None, abi or None)

    def why_no_reader(self) -> str | None:
        """Why ``dd`` reads this device, or ``None`` if the reader that is sent to it does."""
        self._read_in_order([])
        return self._reader_refusal

    def close(self) -> None:
        if self._reader:
            self._reader.close()

    def _read_in_order(self, requests: Sequence[Request]) -> list[bytes | ReadFailure]:
        self._reader = self._reader or Reader(self._shell, self.info.abi)
        if not self._reader_refusal:
            try:
                return read_all(self._reader.run, requests)
            except CannotRunReaderError as error:
                self._reader_refusal = str(error)
        *_, read_by_toybox = self._facts
        return read_in_lanes(self._shell, requests, toybox=read_by_toybox == "\0")

    def _probe_copying(self) -> bool:
        return with_retries(super()._probe_copying, self._shell.device.deadline())

    def begin_capture(self) -> None:
        self._shell.device.spent = 0
        self._build_files.forget()

    def _serve(self, requests: Sequence[Request]) -> list[bytes | ReadFailure]:
        stats = self._stats_at_once(requests)
        rest = [request for request in requests if request.path not in stats]
        results = iter(self._read_in_order(rest))
        return [stats.get(request.path) or next(results) for request in requests]

    def _stats_at_once(self, requests: Sequence[Request]) -> dict[str, bytes]:
        """One cat serves a batch of nothing but stat files. One that fails is asked for alone."""
        if len(requests) < 2 or not all(
            isinstance(each, ReadFile) and _STAT_FILE.fullmatch(each.path) for each in requests
        ):
            return {}
        paths = [request.path for request in requests]
        steps = [
            command_step("cat", *paths[at:][:_FILES_PER_CAT])
            for at in range(0, len(paths), _FILES_PER_CAT)
        ]
        return split_stats(b"".join(result.output for result in run_steps(self._shell, steps)))

    def _read_stats(self, folder: str) -> bytes:
        # cat goes on after each process that exits under it, so its status proves nothing.
        files = f"{folder}/[0-9]*/stat"
        steps = [ShellStep(f"echo {files}"), ShellStep(f"t cat {files}")]
        listing, table = run_steps(self._shell, steps)
        paths = [path for path in os.fsdecode(listing.output).split() if path != files]
        lines = table.output[: table.output.rfind(b"\n") + 1]
        found = {f"{folder}/{pid}/stat" for pid in parse_stats(lines)}
        if folder == "/proc" and not found:
            raise self._error(f"cannot list the processes: {table.error}")
        missing = [ReadFile(path) for path in paths if path not in found]
        return lines + b"".join(map(listed_stat, self._serve(missing) if missing else ()))

    def signal(self, pids: Sequence[int], name: str) -> None:
        steps = [command_step("kill", "-s", name, f"{pid:d}") for pid in pids]
        for pid, result in zip(pids, run_steps(self._shell, steps), strict=True):
            if result.status and NO_SUCH_PROCESS not in result.error:
                raise self._error(f"cannot send SIG{name} to process {pid}: {result.error}")

    @contextmanager
    def paused(self, pids: Sequence[int]) -> Iterator[None]:
        # A process that someone else has stopped stays that way.
        running = self._having_threads(pids, "[^TtZX]")
        if not running:
            yield
            return
        with stopped(self._shell, running):
            self._wait_until_still(running)
            yield

    def run_script(self, script: str) -> Output:
        return self._shell.run(script, self._timeout)

    def start_script(self, script: str) -> AbstractContextManager[RunningScript]:
        return leased_script(self._shell, script)

    def read_build_file(self, path: str) -> bytes | None:
        return self._build_files.read(self._reachable(path))

    def read_dex_tables(self, path: str) -> bytes | None:
        return self._build_files.read_dex_tables(self._reachable(path))

    def expect_build_files(self, choices: Sequence[Sequence[str]], *, whole: bool) -> None:
        reachable = [[self._reachable(path) for path in paths] for paths in choices]
        self._build_files.expect(reachable, whole=whole)

    def build_files_under(self, folder: str) -> list[str]:
        # The slash follows a folder that is a link.
        (found,) = run_steps(self._shell, [command_step("find", f"{folder}/", "-print0")])
        paths = map(posixpath.normpath, os.fsdecode(found.output).split("\0"))
        return sorted(path for path in paths if path.endswith(BUILD_FILE_SUFFIXES))

    def _page_size(self, configured: str, mapped: str) -> int:
        if configured.isdecimal():
            return int(configured)
        if kibibytes := re.search(r"(\d+) kB", mapped):
            return int(kibibytes[1]) << 10
        raise self._error("neither getconf nor smaps gives the page size")

    def _wait_until_still(self, pids: Sequence[int]) -> None:
        # A thread that is asleep, or frozen as cached apps are, stops before it runs again.
        deadline = self._shell.device.deadline()
        while pids := self._having_threads(pids, "R"):
            if deadline.remaining < 0:
                raise self._error(f"process {pids[0]} did not stop")
            time.sleep(_STOP_POLL_SECONDS)

    def _having_threads(self, pids: Sequence[int], state: str) -> list[int]:
        steps = [
            ShellStep(
                f"t grep -l '^State:.{state}' "
                + " ".join(f"/proc/{pid:d}/task/*/status" for pid in pids[at:][:_PIDS_PER_GREP])
            )
            for at in range(0, len(pids), _PIDS_PER_GREP)
        ]
        results = run_steps(self._shell, steps)
        for result in results:
            # grep also fails for each thread that exits under it.
            if result.status and result.error and "No such" not in result.error:
                raise self._error(f"cannot tell which threads are running: {result.error}")
        listed = b"".join(result.output for result in results)
        return [pid for pid in pids if b"/proc/%d/" % pid in listed]

    def _error(self, problem: str) -> MeasurementError:
        return MeasurementError(f"on {self._shell.device.label}, {printable(problem)}")
