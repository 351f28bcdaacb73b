"""What every running Linux machine shares: a process can outlive its main thread."""

import re
from abc import abstractmethod
from collections.abc import Sequence
from functools import cached_property

from pytest_imgdiag.capture.targets.base import ReadFailure, Request, Target
from pytest_imgdiag.capture.targets.copy_probe import probe_copying
from pytest_imgdiag.capture.targets.procfs import (
    ProcessStat,
    parse_stats,
    proc_path,
    with_live_threads,
)

_PROCESS_FILE = re.compile(r"/proc/(\d{1,10})/([^/]+|map_files/.+)")


class LiveTarget(Target):
    """Reads a process whose main thread has exited through one of its other threads.

    ``/proc/PID`` shows such a process as a zombie that has no memory and no command line.
    """

    @abstractmethod
    def _serve(self, requests: Sequence[Request]) -> list[bytes | ReadFailure]:
        """Serve the requests in order, from exactly their paths."""

    @abstractmethod
    def _read_stats(self, folder: str) -> bytes:
        """The ``stat`` of every process or thread in a folder, joined."""

    def read(self, requests: Sequence[Request]) -> list[bytes | ReadFailure]:
        results = self._serve([each._replace(path=self._reachable(each.path)) for each in requests])
        return [
            with_live_threads(result, self._stand_in)
            if isinstance(result, bytes)
            and (file := _PROCESS_FILE.fullmatch(request.path))
            and file[2] == "stat"
            else result
            for request, result in zip(requests, results, strict=True)
        ]

    def read_process_table(self) -> bytes:
        self._stand_ins.clear()
        return with_live_threads(self._read_stats("/proc"), self._stand_in)

    def copies_what_is_read(self) -> bool:
        return self._copies_what_is_read

    @cached_property
    def _copies_what_is_read(self) -> bool:
        return self._probe_copying()

    def _probe_copying(self) -> bool:
        return probe_copying(self)

    @cached_property
    def _stand_ins(self) -> dict[int, int]:
        """Map each pid to the thread through which that process is read."""
        return {}

    def _stand_in(self, pid: int) -> ProcessStat | None:
        threads = parse_stats(self._read_stats(proc_path(pid, "task"))).values()
        live = [thread for thread in threads if not (thread.has_exited or thread.is_killed)]
        if not live:
            return None
        # The oldest is the least likely to end during the capture.
        oldest = min(live, key=lambda thread: (thread.start_time, thread.pid))
        self._stand_ins[pid] = oldest.pid
        return oldest

    def _reachable(self, path: str) -> str:
        file = _PROCESS_FILE.fullmatch(path)
        if not file or file[2] == "stat" or not (thread := self._stand_ins.get(int(file[1]))):
            return path
        # A thread has map_files only under its own number, which /proc serves but does not list.
        if file[2].startswith("map_files/"):
            return proc_path(thread, file[2])
        return proc_path(int(file[1]), f"task/{thread}/{file[2]}")
