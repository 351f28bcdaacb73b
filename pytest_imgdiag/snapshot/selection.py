"""Which processes to measure, on a target or within a snapshot."""

import posixpath
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import NamedTuple, NoReturn

from pytest_imgdiag.errors import MeasurementError
from pytest_imgdiag.patterns import is_pattern, matches
from pytest_imgdiag.snapshot.model import CapturedProcess, Snapshot
from pytest_imgdiag.text import printable, with_pid

_MAX_LISTED = 10


class NamedPid(NamedTuple):
    pid: int
    name: str | None = None


@dataclass(frozen=True)
class Selection:
    """Processes to measure: all that any part names. ``zygote_pid`` sets their reference."""

    pids: tuple[NamedPid, ...] = ()
    names: tuple[str, ...] = ()
    children_of: tuple[int, ...] = ()
    all_processes: bool = False
    zygote_pid: int | None = None
    # Each pid and start time that a name or sweep does not take: they are older than a trace.
    passed_over: frozenset[tuple[int, int]] = frozenset()

    @property
    def is_empty(self) -> bool:
        return not (self.pids or self.names or self.children_of or self.all_processes)

    @property
    def is_sweep(self) -> bool:
        """Whether it asks for all processes, or for all children of a zygote."""
        return self.all_processes or bool(self.children_of)

    def _asks_by_name(self, process: CapturedProcess) -> bool:
        """Whether ``NAME=PID`` or a name without ``*`` selects the process."""
        return any(name and pid == process.pid for pid, name in self.pids) or any(
            not is_pattern(name) and name_matches(process.name, name) for name in self.names
        )

    def marked(self, processes: Iterable[CapturedProcess]) -> list[CapturedProcess]:
        """The processes with ``selected_by_name`` set. A mark of an earlier selection stays."""
        return [
            replace(process, selected_by_name=True) if self._asks_by_name(process) else process
            for process in processes
        ]


def name_matches(name: str, pattern: str) -> bool:
    """Match a process's name or, as ``pidof`` does, its base name. Only ``*`` is special."""
    return matches(pattern, name) or matches(pattern, posixpath.basename(name))


def select_from(snapshot: Snapshot, selection: Selection) -> Snapshot:
    """Narrow a snapshot. An empty selection keeps every process; a zygote can be selected too."""
    everything = selection.all_processes or selection.is_empty
    zygotes = {each.zygote.pid: each.zygote for each in snapshot.processes if each.zygote}
    known = zygotes | {process.pid: process for process in snapshot.processes}
    chosen = {process.pid: process for process in snapshot.processes if everything}
    for pattern in selection.names:
        found = _named(snapshot.processes, pattern)
        # As on a target, only the zygote of another match is left out.
        taken = {*found, *(each.zygote.pid for each in found.values() if each.zygote)}
        found |= _named((zygotes[pid] for pid in zygotes if pid not in taken), pattern)
        chosen |= found or _refuse(snapshot, f"no process named {printable(pattern)}")
    for parent in selection.children_of:
        found = {p.pid: p for p in snapshot.processes if p.zygote and p.zygote.pid == parent}
        chosen |= found or _refuse(snapshot, f"no child of process {parent}")
    for pid, name in selection.pids:
        if pid not in known:
            _refuse(snapshot, f"no process {pid}")
        chosen[pid] = replace(known[pid], name=name) if name else known[pid]
    processes = selection.marked(chosen.values())
    if selection.zygote_pid is not None:
        if selection.zygote_pid not in known:
            _refuse(snapshot, f"no process {selection.zygote_pid}")
        processes = [_with_zygote(each, known[selection.zygote_pid]) for each in processes]
    gone = [
        process
        for process in snapshot.gone
        if everything
        or selection.children_of
        or any(name_matches(process.name, pattern) for pattern in selection.names)
    ]
    unplaced = [
        f"{with_pid(printable(each.name), each.pid)} is left out: it has no zygote, so the "
        "snapshot does not tell whose child it is; select it with --pid"
        for each in snapshot.processes
        if selection.children_of and not (each.zygote or each.pid in chosen or each.pid in zygotes)
    ]
    return replace(snapshot, processes=processes, gone=gone, warnings=snapshot.warnings + unplaced)


def _named(processes: Iterable[CapturedProcess], pattern: str) -> dict[int, CapturedProcess]:
    return {process.pid: process for process in processes if name_matches(process.name, pattern)}


def _with_zygote(process: CapturedProcess, zygote: CapturedProcess) -> CapturedProcess:
    if zygote.pid in (process.pid, process.zygote and process.zygote.pid):
        return process
    raise MeasurementError(
        f"process {process.pid} was not captured against process {zygote.pid}; "
        f"capture it again with --zygote-pid={zygote.pid}"
    )


def _refuse(snapshot: Snapshot, absence: str) -> NoReturn:
    held = [f"{printable(each.name)} ({each.pid})" for each in snapshot.processes[:_MAX_LISTED]]
    more = ", ..." if len(snapshot.processes) > _MAX_LISTED else ""
    raise MeasurementError(f"the snapshot has {absence}; it holds {', '.join(held)}{more}")
