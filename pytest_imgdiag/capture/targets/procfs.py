"""The text files of ``/proc``, and what it means when a process's file cannot be read."""

import re
from collections.abc import Callable
from typing import NamedTuple

from pytest_imgdiag.capture.targets.base import Fault, ReadFailure, ReadFile, Target
from pytest_imgdiag.errors import MeasurementError
from pytest_imgdiag.snapshot.model import Mapping
from pytest_imgdiag.text import printable

# USER_HZ, on every architecture that Android runs on.
TICKS_PER_SECOND = 100

# The command may hold any character, but is too short to imitate the numbers after it.
_STAT = re.compile(rb"(\d{1,10}) \((.{0,64}?)\) (\S)((?: -?\d{1,20}){38,})", re.S)
_MAPS_LINE = re.compile(
    r"^([0-9a-f]{1,16})-([0-9a-f]{1,16}) (\S{4}) ([0-9a-f]{1,16}) \S+ (\d{1,20}) *(.*)$", re.M
)
_DELETED = " (deleted)"
_PF_EXITING, _PF_FORKNOEXEC, _PF_SIGNALED, _PF_KTHREAD = 0x4, 0x40, 0x400, 0x200000
_SIGKILL = 9
# Fields of a stat file, numbered as in proc(5).
_FIRST_NUMBER = 4
_PPID, _FLAGS, _MINFLT, _UTIME, _STIME = 4, 9, 10, 14, 15
_NUM_THREADS, _START_TIME, _CODE_START, _STACK_START, _SIGNAL = 20, 22, 26, 28, 31


class ProcessError(MeasurementError):
    """One process cannot be measured. A sweep reports it as gone and goes on."""

    def __init__(self, pid: int, reason: str) -> None:
        super().__init__(pid, reason)
        self.pid = pid
        self.reason = reason

    def __str__(self) -> str:
        return f"process {self.pid} {self.reason}"


class DeniedError(ProcessError):
    """The process is closed to this user."""


class EndedError(ProcessError):
    """The process has exited or become another program."""


class VanishedError(EndedError):
    """A file of the process was missing or short, which its exit would explain."""

    def __init__(self, pid: int, detail: str) -> None:
        super().__init__(pid, "has exited while it was read")
        self.detail = detail


class NotArtError(ProcessError):
    """The process maps no boot image."""


class ProcessStat(NamedTuple):
    """The fields of ``/proc/PID/stat``. Anyone may read it, but its addresses need permission."""

    pid: int
    command: str
    state: str
    parent: int
    flags: int
    # Page faults and processor time: it grows while the process works.
    activity: int
    start_time: int
    code_start: int
    stack_start: int
    threads: int
    pending_signals: int

    @property
    def has_exited(self) -> bool:
        return _has_exited(self.state, self.flags)

    @property
    def is_killed(self) -> bool:
        """Tell whether the thread is about to exit, as each does once its process ends."""
        return bool(self.pending_signals >> (_SIGKILL - 1) & 1 or self.flags & _PF_SIGNALED)

    @property
    def is_stopped(self) -> bool:
        return self.state in "Tt"

    @property
    def is_kernel_thread(self) -> bool:
        return bool(self.flags & _PF_KTHREAD)

    @property
    def is_fork(self) -> bool:
        """Tell whether the process still runs its parent's program, as a zygote's child does."""
        return bool(self.flags & _PF_FORKNOEXEC)


def _has_exited(state: str, flags: int) -> bool:
    return state in "ZXx" or bool(flags & _PF_EXITING)


def parse_stats(data: bytes) -> dict[int, ProcessStat]:
    """Parse any number of joined ``stat`` files."""
    stats = {}
    for pid, command, state, numbers in _STAT.findall(data):
        fields = [b""] * _FIRST_NUMBER + numbers.split()
        stats[int(pid)] = ProcessStat(
            int(pid),
            decode(command),
            decode(state),
            parent=int(fields[_PPID]),
            flags=int(fields[_FLAGS]),
            activity=int(fields[_MINFLT]) + int(fields[_UTIME]) + int(fields[_STIME]),
            start_time=int(fields[_START_TIME]),
            code_start=int(fields[_CODE_START]),
            stack_start=int(fields[_STACK_START]),
            threads=int(fields[_NUM_THREADS]),
            pending_signals=int(fields[_SIGNAL]),
        )
    return stats


def split_stats(data: bytes) -> dict[str, bytes]:
    """Take joined ``stat`` files apart again, by their paths."""
    return {proc_path(int(line[1]), "stat"): line[0] + b"\n" for line in _STAT.finditer(data)}


def with_live_threads(data: bytes, live_thread: Callable[[int], ProcessStat | None]) -> bytes:
    """Correct the ``stat`` of each process that has outlived its main thread, by one that runs."""

    def corrected(line: re.Match[bytes]) -> bytes:
        fields = [b""] * _FIRST_NUMBER + line[4].split()
        # This spares nearly every process a second parse.
        if int(fields[_NUM_THREADS]) <= 1 or not _has_exited(decode(line[3]), int(fields[_FLAGS])):
            return line[0]
        (main,) = parse_stats(line[0]).values()
        if not (thread := live_thread(main.pid)):
            return line[0]
        # The other flags stay the main thread's: any further thread is marked as a fork.
        fields[_FLAGS] = b"%d" % (main.flags & ~_PF_EXITING)
        fields[_CODE_START] = b"%d" % thread.code_start
        fields[_STACK_START] = b"%d" % thread.stack_start
        numbers = b" ".join(fields[_FIRST_NUMBER:])
        return b"%s (%s) %s %s" % (line[1], line[2], thread.state.encode(), numbers)

    return _STAT.sub(corrected, data)


def parse_maps(data: bytes) -> list[Mapping]:
    """Parse a ``maps`` file, or the lines that open each entry of ``smaps``."""
    return [
        Mapping(
            int(start, 16),
            int(end, 16),
            permissions,
            int(offset, 16),
            int(inode),
            name.removesuffix(_DELETED),
            name.endswith(_DELETED),
        )
        for start, end, permissions, offset, inode, name in _MAPS_LINE.findall(decode(data))
    ]


def parse_oom_score_adj(result: bytes | ReadFailure) -> int | None:
    """Return the number in an ``oom_score_adj`` file, or None if the file could not be read."""
    match = re.fullmatch(rb"-?(1000|\d{1,3})\n", result) if isinstance(result, bytes) else None
    return int(match[0]) if match else None


def decode(data: bytes) -> str:
    return data.decode("utf-8", "surrogateescape")


def proc_path(pid: int, name: str) -> str:
    return f"/proc/{pid}/{name}"


def content_of(pid: int, result: bytes | ReadFailure) -> bytes:
    """What was read from a process, or the error that tells why nothing was."""
    if not isinstance(result, ReadFailure):
        return result
    detail = printable(result.detail)
    if result.fault is Fault.DENIED:
        raise DeniedError(pid, f"cannot be read: permission denied ({detail}); run as root")
    raise VanishedError(pid, f"{result.fault.value} ({detail})")


def maps_of(pid: int, result: bytes | ReadFailure) -> list[Mapping]:
    """A process's whole maps, which are empty once it has begun to exit."""
    mappings = parse_maps(content_of(pid, result))
    if not mappings:
        raise VanishedError(pid, "its maps are empty")
    return mappings


def check_unchanged(stat: ProcessStat, result: bytes | ReadFailure) -> None:
    """Prove from a later read of its ``stat`` that a pid still belongs to the same process."""
    now = parse_stats(content_of(stat.pid, result)).get(stat.pid)
    if now is None:
        raise VanishedError(stat.pid, "its stat is cut short")
    if now.has_exited:
        raise EndedError(stat.pid, "has exited")
    if now.start_time != stat.start_time:
        raise EndedError(stat.pid, "has exited, and its pid was reused")
    if now.stack_start != stat.stack_start or now.is_fork != stat.is_fork:
        raise EndedError(stat.pid, "has been replaced by another program")


def has_ended(target: Target, stat: ProcessStat) -> bool:
    """Tell whether a process has exited.

    Only a missing ``stat``, or its content, proves that. A failed read of it does not.
    """
    (result,) = target.read([ReadFile(proc_path(stat.pid, "stat"))])
    if isinstance(result, ReadFailure):
        if result.fault is Fault.NOT_FOUND:
            return True
        raise _undecided(stat, f"{result.fault.value} ({printable(result.detail)})")
    if stat.pid not in parse_stats(result):
        raise _undecided(stat, "its stat is cut short")
    try:
        check_unchanged(stat, result)
    except EndedError:
        return True
    return False


def _undecided(stat: ProcessStat, cause: str) -> MeasurementError:
    return MeasurementError(f"cannot tell whether process {stat.pid} is still running: {cause}")


def explained(target: Target, stat: ProcessStat, error: ProcessError) -> ProcessError:
    """Return the error if it lets a sweep go on without the process.

    If the process seemed to vanish but still runs, the target is at fault, and this raises.
    """
    if not isinstance(error, VanishedError) or has_ended(target, stat):
        return error
    raise MeasurementError(f"process {stat.pid} is running but cannot be read: {error.detail}")


def listed_stat(result: bytes | ReadFailure) -> bytes:
    """A line of the process table. There is none for a process that has exited or is hidden."""
    if not isinstance(result, ReadFailure):
        return result
    if result.fault is Fault.SHORT:
        raise MeasurementError(f"cannot list the processes: {printable(result.detail)}")
    return b""


def read_uptime(target: Target) -> float:
    (uptime,) = target.read([ReadFile("/proc/uptime")])
    seconds = None if isinstance(uptime, ReadFailure) else re.match(rb"\d{1,20}\.\d+", uptime)
    if seconds is None:
        raise MeasurementError(f"cannot read /proc/uptime on {target.info.name}")
    return float(seconds[0])


def age_of(stat: ProcessStat, uptime: float) -> float:
    return max(round(uptime - stat.start_time / TICKS_PER_SECOND, 2), 0)
