"""Turns a selection into processes, each with its layout and its zygote."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field

from pytest_imgdiag.capture.image_store import ImageStore
from pytest_imgdiag.capture.layout import Layout, find_layout
from pytest_imgdiag.capture.procfs import (
    NotArtError,
    ProcessError,
    ProcessStat,
    VanishedError,
    decode,
    explained,
    maps_of,
    parse_maps,
    parse_stats,
    proc_path,
)
from pytest_imgdiag.capture.selection import Selection
from pytest_imgdiag.capture.snapshot import ABSENT, EXITED
from pytest_imgdiag.capture.target import ReadFailure, ReadFile, ReadLines, Target

# zygote64, webview_zygote, and an app's own com.example_zygote.
_ZYGOTE_NAME = re.compile(r"(.*_)?zygote(32|64)?")


@dataclass(eq=False)
class Subject:
    """A process that is ready to be read."""

    stat: ProcessStat
    name: str
    layout: Layout
    zygote: "Subject | None" = None
    warnings: list[str] = field(default_factory=list)

    @property
    def pid(self) -> int:
        return self.stat.pid


def is_zygote_name(name: str) -> bool:
    return bool(_ZYGOTE_NAME.fullmatch(name))


def without_zygote(pid: int, cause: object) -> ProcessError:
    return ProcessError(pid, f"cannot be measured against its zygote: {cause}")


class Survey:
    """The processes of a target at one moment. Each file is fetched once, and in batches."""

    def __init__(
        self, target: Target, store: ImageStore, selection: Selection, needs_zygote: bool
    ) -> None:
        self._target = target
        self._store = store
        self._zygote_pid = selection.zygote_pid
        self.needs_zygote = needs_zygote
        self.stats = parse_stats(target.read_process_table())
        self._names: dict[int, str] = {}
        self._layouts: dict[int, Layout | ProcessError] = {}
        self._zygotes: dict[int, Subject] = {}

    def name(self, pid: int) -> str:
        self.fetch_names([pid])
        return self._names[pid]

    def fetch_names(self, pids: Iterable[int]) -> None:
        wanted = [pid for pid in dict.fromkeys(pids) if pid not in self._names]
        if wanted:
            results = self._target.read([ReadFile(proc_path(pid, "cmdline")) for pid in wanted])
            for pid, result in zip(wanted, results, strict=True):
                argv0 = decode(result.partition(b"\0")[0]) if isinstance(result, bytes) else ""
                self._names[pid] = argv0 or (self.stats[pid].command if pid in self.stats else "")

    def layouts(self, pids: Iterable[int]) -> dict[int, Layout | ProcessError]:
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

    def subjects(self, pids: list[int]) -> dict[int, Subject | ProcessError]:
        references = {pid: self._reference(pid) for pid in pids if not self._absence(pid)}
        parents = self.layouts(pid for pid in references.values() if pid)
        self.fetch_names([*references, *(p for p in parents if isinstance(parents[p], Layout))])
        self._inherit(
            {
                pid: layout
                for pid, parent in references.items()
                if pid not in self._layouts
                and self.stats[pid].is_fork
                and isinstance(layout := parents.get(parent), Layout)
            }
        )
        subjects: dict[int, Subject | ProcessError] = {}
        for pid, layout in self.layouts(pids).items():
            if isinstance(layout, ProcessError):
                subjects[pid] = layout
                continue
            subjects[pid] = self._with_zygote(Subject(self.stats[pid], self.name(pid), layout))
        return subjects

    def explained(self, error: ProcessError) -> ProcessError:
        return explained(self._target, self.stats[error.pid], error)

    def is_orphan(self, stat: ProcessStat) -> bool:
        """A fork has the stack of the process that forked it, and a foster parent has not."""
        parent = self.stats.get(stat.parent)
        stacks = {stat.stack_start, parent.stack_start if parent else 0}
        return stat.is_fork and len(stacks) == 2 and 0 not in stacks

    def _inspect(self, pid: int, maps: bytes | ReadFailure) -> Layout | ProcessError:
        try:
            return find_layout(self._target, self._store, pid, maps_of(pid, maps))
        except ProcessError as error:
            return error

    def _reference(self, pid: int) -> int:
        """The process that may be its zygote, or 0."""
        if self._zygote_pid is None:
            return self.stats[pid].parent
        return 0 if self._zygote_pid == pid else self._zygote_pid

    def _absence(self, pid: int) -> ProcessError | None:
        if pid not in self.stats:
            return ProcessError(pid, f"{ABSENT} on {self._where}")
        if self.stats[pid].has_exited:
            return ProcessError(pid, f"{EXITED} (it is a zombie)")
        if self.stats[pid].is_kernel_thread:
            return NotArtError(pid, "is a kernel thread, not an ART process")
        return None

    @property
    def _where(self) -> str:
        name = self._target.info.name
        return "this machine" if name == "local" else name

    def _inherit(self, zygotes: dict[int, Layout]) -> None:
        """Spare children the search, where a few lines of their maps show the zygote's images."""
        requests = [ReadLines(proc_path(pid, "maps"), each.proof) for pid, each in zygotes.items()]
        results = self._target.read(requests) if requests else ()
        for (pid, zygote), lines in zip(zygotes.items(), results, strict=True):
            if isinstance(lines, bytes) and (layout := zygote.inherited_by(parse_maps(lines))):
                self._layouts[pid] = layout

    def _with_zygote(self, subject: Subject) -> Subject | ProcessError:
        pid = self._reference(subject.pid)
        if not pid:
            return subject
        parent = self._layouts[pid]
        if isinstance(parent, Layout) and parent.boot.is_same_as(subject.layout.boot):
            if pid not in self._zygotes:
                self._zygotes[pid] = Subject(self.stats[pid], self.name(pid), parent)
            subject.zygote = self._zygotes[pid]
            if self.stats[pid].is_fork and self.stats[pid].parent == subject.stat.parent:
                subject.warnings.append(
                    f"process {pid} is its sibling, not its zygote, so a write that both made "
                    f"shows no difference; their parent is process {subject.stat.parent}"
                )
        elif fault := self._zygote_fault(subject.stat, pid, parent):
            if self.needs_zygote or self._zygote_pid is not None:
                remedy = "" if self._zygote_pid else "; --against image needs no zygote"
                return without_zygote(subject.pid, fault + remedy)
            subject.warnings.append(f"its zygote was not captured: {fault}")
        return subject

    def _zygote_fault(
        self, stat: ProcessStat, pid: int, parent: Layout | ProcessError
    ) -> str | None:
        """Why a process that should have a zygote has none, or ``None`` for a lone process."""
        is_unreadable = isinstance(parent, ProcessError) and not isinstance(parent, NotArtError)
        if self._zygote_pid is not None:
            if isinstance(parent, ProcessError):
                return str(parent)
            return f"process {pid} does not map the same image at the same address"
        if self.is_orphan(stat):
            return "the process that forked it has exited"
        # Whatever is above a process that has run a program of its own is no zygote of it.
        return str(parent) if stat.is_fork and is_unreadable else None
