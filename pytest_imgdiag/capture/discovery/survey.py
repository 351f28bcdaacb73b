"""Turns a selection into processes, each with its layout and its zygote."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cached_property

from pytest_imgdiag.capture.discovery.image_store import ImageStore
from pytest_imgdiag.capture.discovery.lineage import Descent, Lineage
from pytest_imgdiag.capture.discovery.placement import ProcessLayout, find_layout
from pytest_imgdiag.capture.targets.base import Fault, ReadFailure, ReadFile, ReadLines, Target
from pytest_imgdiag.capture.targets.procfs import (
    EndedError,
    NotArtError,
    ProcessError,
    ProcessStat,
    VanishedError,
    decode,
    explained,
    has_ended,
    maps_of,
    parse_maps,
    parse_oom_score_adj,
    parse_stats,
    proc_path,
)
from pytest_imgdiag.snapshot.selection import Selection
from pytest_imgdiag.text import printable


@dataclass(eq=False)
class LiveProcess:
    """A process that is ready to be read."""

    stat: ProcessStat
    name: str
    layout: ProcessLayout
    zygote: "LiveProcess | None" = None
    warnings: list[str] = field(default_factory=list)
    is_zygote: bool = False

    @property
    def pid(self) -> int:
        return self.stat.pid


def without_zygote(pid: int, cause: object) -> ProcessError:
    return ProcessError(pid, f"cannot be measured against its zygote: {cause}")


class Survey:
    """The processes of a target at one moment. Each file is fetched once, and in batches."""

    def __init__(
        self, target: Target, store: ImageStore, selection: Selection, needs_zygote: bool
    ) -> None:
        self._target = target
        self._store = store
        self.zygote_pid = selection.zygote_pid
        self.passed_over = selection.passed_over
        self.needs_zygote = needs_zygote
        self.stats = parse_stats(target.read_process_table())
        self.lineage = Lineage(self)
        # Those whose command line is closed to this user.
        self.nameless: set[int] = set()
        self._command_lines: dict[int, list[str]] = {}
        self._layouts: dict[int, ProcessLayout | ProcessError] = {}
        self._zygotes: dict[int, LiveProcess] = {}

    @cached_property
    def forking_pids(self) -> set[int]:
        """The processes that share pages with a child, since that has run no other program."""
        return {stat.parent for stat in self.stats.values() if stat.is_fork and not stat.has_exited}

    def name(self, pid: int) -> str:
        return self.arguments(pid)[0] or (self.stats[pid].command if pid in self.stats else "")

    def arguments(self, pid: int) -> list[str]:
        self.fetch_names([pid])
        return self._command_lines[pid]

    def fetch_names(self, pids: Iterable[int]) -> None:
        wanted = [pid for pid in dict.fromkeys(pids) if pid not in self._command_lines]
        requests = [ReadFile(proc_path(pid, "cmdline")) for pid in wanted]
        for pid, result in zip(wanted, self._target.read(requests) if wanted else (), strict=True):
            content = result if self._absence(pid) else self._command_line(pid, result)
            self._command_lines[pid] = (
                decode(content).split("\0") if isinstance(content, bytes) else [""]
            )

    def _command_line(self, pid: int, result: bytes | ReadFailure) -> bytes | ReadFailure:
        """Return a process's command line, and read it again if it came back empty.

        With a wrong name, a running process would drop out of a sweep.
        """
        if result == b"":
            # Its main thread may just have exited, which the target learns from its stat.
            self._target.read([ReadFile(proc_path(pid, "stat"))])
            (result,) = self._target.read([ReadFile(proc_path(pid, "cmdline"))])
        if isinstance(result, ReadFailure) and result.fault is Fault.DENIED:
            self.nameless.add(pid)
        if isinstance(result, ReadFailure) and result.fault is Fault.SHORT:
            # This raises unless the process has ended.
            self.explained(VanishedError(pid, f"{result.fault.value} ({printable(result.detail)})"))
        return result

    def layouts(self, pids: Iterable[int]) -> dict[int, ProcessLayout | ProcessError]:
        """Inspect processes from their whole maps."""
        pids = list(dict.fromkeys(pids))
        for pid in pids:
            if pid not in self._layouts and (error := self._absence(pid)):
                self._layouts[pid] = error
        wanted = [pid for pid in pids if pid not in self._layouts]
        requests = [ReadFile(proc_path(pid, "maps")) for pid in wanted]
        for pid, maps in zip(wanted, self._target.read(requests) if wanted else (), strict=True):
            layout = self._inspect(pid, maps)
            if isinstance(layout, VanishedError):
                # A running process can unmap what its maps have just listed.
                layout = self._inspect(pid, *self._target.read([ReadFile(proc_path(pid, "maps"))]))
            self._layouts[pid] = (
                self.explained(layout) if isinstance(layout, ProcessError) else layout
            )
        return {pid: self._layouts[pid] for pid in pids}

    def live_processes(self, pids: list[int]) -> dict[int, LiveProcess | ProcessError]:
        live = [pid for pid in pids if not self._absence(pid)]
        self.lineage.fetch(live)
        descents = {pid: self.descent(pid) for pid in live}
        zygotes = self.layouts(each.zygote for each in descents.values() if each.zygote)
        self._inherit(
            {
                pid: layout
                for pid, descent in descents.items()
                if pid not in self._layouts
                and self.stats[pid].is_fork
                and isinstance(layout := zygotes.get(descent.zygote or 0), ProcessLayout)
                # Its children need the whole of its maps.
                and not self.lineage.is_child_zygote(pid)
            }
        )
        live_processes: dict[int, LiveProcess | ProcessError] = {}
        for pid, layout in self.layouts(pids).items():
            if isinstance(layout, NotArtError) and self._is_fork_of_art(pid):
                live_processes[pid] = ProcessError(
                    pid, "is a fork of ART, but no boot image was found"
                )
            elif isinstance(layout, ProcessError):
                live_processes[pid] = layout
            else:
                live_process = LiveProcess(self.stats[pid], self.name(pid), layout)
                live_process.is_zygote = self.lineage.is_zygote(pid)
                live_processes[pid] = self._with_zygote(live_process, descents[pid])
        return live_processes

    def descent(self, pid: int) -> Descent:
        """The zygote that the selection names, or else the one that the process descends from."""
        if self.zygote_pid is None:
            return self.lineage.descent(pid)
        return Descent() if self.zygote_pid == pid else Descent(self.zygote_pid)

    def explained(self, error: ProcessError) -> ProcessError:
        return explained(self._target, self.stats[error.pid], error)

    def may_be_killed(self, pid: int) -> bool:
        """Return whether Android may kill the process at will, as it does a cached app."""
        (score,) = self._target.read([ReadFile(proc_path(pid, "oom_score_adj"))])
        return (parse_oom_score_adj(score) or 0) > 0

    def has_ended(self, pid: int) -> bool:
        return has_ended(self._target, self.stats[pid])

    def _is_fork_of_art(self, pid: int) -> bool:
        if self._absence(pid) or not self.lineage.descent(pid).zygote:
            return False
        # Most forks of an app run another program at once.
        return not self.has_ended(pid)

    def _inspect(self, pid: int, maps: bytes | ReadFailure) -> ProcessLayout | ProcessError:
        try:
            return find_layout(self._target, self._store, pid, maps_of(pid, maps))
        except ProcessError as error:
            return error

    def _absence(self, pid: int) -> ProcessError | None:
        if pid not in self.stats:
            return EndedError(pid, f"does not exist on {self._where}")
        if self.stats[pid].has_exited:
            return EndedError(pid, "has exited (it is a zombie)")
        if self.stats[pid].is_kernel_thread:
            return NotArtError(pid, "is a kernel thread, not an ART process")
        return None

    @property
    def _where(self) -> str:
        name = self._target.info.name
        return "this machine" if name == "local" else name

    def _inherit(self, zygotes: dict[int, ProcessLayout]) -> None:
        """Spare children the search, where a few lines of their maps show the zygote's images."""
        requests = [ReadLines(proc_path(pid, "maps"), each.proof) for pid, each in zygotes.items()]
        results = self._target.read(requests) if requests else ()
        for (pid, zygote), lines in zip(zygotes.items(), results, strict=True):
            if isinstance(lines, bytes) and (layout := zygote.inherited_by(parse_maps(lines))):
                self._layouts[pid] = layout

    def _with_zygote(
        self, live_process: LiveProcess, descent: Descent
    ) -> LiveProcess | ProcessError:
        fault = descent.fault
        if pid := descent.zygote:
            layout = self._layouts[pid]
            if isinstance(layout, ProcessError):
                fault = str(layout)
            elif layout.boot.is_same_as(live_process.layout.boot):
                self._refuse_stranger(live_process.stat, self.stats[pid])
                if pid not in self._zygotes:
                    self._zygotes[pid] = LiveProcess(
                        self.stats[pid], self.name(pid), layout, is_zygote=True
                    )
                live_process.zygote = self._zygotes[pid]
                live_process.warnings += self._doubts(live_process.stat, self.stats[pid])
            else:
                fault = f"process {pid} does not map the same image at the same address"
        if fault:
            if self.needs_zygote or self.zygote_pid is not None:
                remedy = "" if self.zygote_pid else "; --against image needs no zygote"
                return without_zygote(live_process.pid, fault + remedy)
            live_process.warnings.append(f"its zygote was not captured: {fault}")
        return live_process

    def _refuse_stranger(self, stat: ProcessStat, reference: ProcessStat) -> None:
        """Raise if ``--zygote-pid`` names a process whose own writes would hide this one's."""
        if self.zygote_pid is None or reference.pid in (
            stat.parent,
            *self.lineage.forebears(stat.pid),
        ):
            return
        own = self.lineage.descent(stat.pid).zygote
        # Only a fork whose ancestry is lost can descend from a zygote that is not its forebear.
        if own or not stat.is_fork or not self.lineage.is_zygote(reference.pid):
            kin = "is its sibling" if reference.parent == stat.parent else "did not fork it"
            remedy = f"its zygote is process {own}" if own else "--against image needs no zygote"
            raise without_zygote(
                stat.pid,
                f"process {reference.pid} {kin}, so a write that both made would not show; "
                f"{remedy}",
            )

    def _doubts(self, stat: ProcessStat, reference: ProcessStat) -> list[str]:
        """Why the reference may not be the process's own zygote."""
        own = self.lineage.descent(stat.pid)
        if own.zygote and own.zygote != reference.pid:
            return [f"process {reference.pid} is not its zygote; process {own.zygote} is"]
        if own.is_inferred and self.zygote_pid is None:
            return [
                f"it is an orphaned fork, and is measured against process {reference.pid}, "
                "from which it descends"
            ]
        return []
