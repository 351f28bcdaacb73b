"""Which processes are zygotes, and which zygote each fork descends from."""

import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple, Protocol

from pytest_imgdiag.capture.discovery.placement import ProcessLayout
from pytest_imgdiag.capture.targets.procfs import NotArtError, ProcessError, ProcessStat
from pytest_imgdiag.snapshot.model import is_child_zygote_name

_INIT = 1
_ZYGOTE_NAME = re.compile(r"(.*_)?zygote(32|64)?")
_ZYGOTE_FLAGS = {"-Xzygote", "--zygote"}
_LAUNCHER = re.compile(r".*/(dalvikvm|app_process)(32|64)?")


class Processes(Protocol):
    stats: dict[int, ProcessStat]

    def name(self, pid: int) -> str: ...
    def arguments(self, pid: int) -> list[str]: ...
    def fetch_names(self, pids: Iterable[int]) -> None: ...
    def layouts(self, pids: Iterable[int]) -> dict[int, ProcessLayout | ProcessError]: ...


class Descent(NamedTuple):
    """A process's zygote, or the ``fault`` that lost it. With neither, it never had one."""

    zygote: int | None = None
    fault: str | None = None
    # A process between the two has exited.
    is_inferred: bool = False


class Lineage:
    """Tells zygotes from apps. Forking is no proof: apps fork helpers, which fork too."""

    def __init__(self, processes: Processes) -> None:
        self._processes = processes
        self._stats = processes.stats

    def fetch(self, pids: list[int]) -> None:
        """Read in batches what the other methods would read for one process at a time."""
        layouts = self._processes.layouts(each for pid in pids for each in self.forebears(pid))
        runtimes = [pid for pid, layout in layouts.items() if isinstance(layout, ProcessLayout)]
        self._processes.fetch_names([*pids, *runtimes])

    def descent(self, pid: int) -> Descent:
        line = [pid]
        for forebear in self.forebears(pid):
            layout = self._layout(forebear)
            if isinstance(layout, NotArtError):
                break
            if isinstance(layout, ProcessError):
                return Descent(fault=str(layout))
            line.append(forebear)
            if self.is_child_zygote(forebear):
                return self._from(line)
        else:
            if self.is_orphan(self._stats[line[-1]]):
                return Descent(fault=f"the process that forked {_called(line)} has exited")
        return self._from(line) if line[1:] and not self._is_lone_app(line[-1]) else Descent()

    def is_zygote(self, pid: int) -> bool:
        """Tell whether a process was started as a zygote, or its zygote named it as one."""
        if pid not in self._stats:
            return False
        if self._stats[pid].is_fork:
            return self.is_child_zygote(pid)
        return self.claims_zygote(pid)

    def is_child_zygote(self, pid: int) -> bool:
        """Tell whether a fork has given itself the name of a child zygote.

        An inherited name does not count, since every fork starts with its parent's name.
        """
        name = self._processes.name
        if not is_child_zygote_name(name(pid)):
            return False
        forebear = self._forebear(self._stats[pid])
        return forebear is not None and name(forebear) != name(pid)

    def claims_zygote(self, pid: int) -> bool:
        """Tell whether a process has a zygote's command line. On a host, its forks have one too."""
        return bool(
            _ZYGOTE_NAME.fullmatch(self._processes.name(pid))
            or _ZYGOTE_FLAGS.intersection(self._processes.arguments(pid))
        )

    def may_have_zygote(self, pid: int) -> bool:
        """Going by command lines alone, which anyone may read."""
        return any(map(self.claims_zygote, self.forebears(pid)))

    def is_orphan(self, stat: ProcessStat) -> bool:
        """Tell whether a fork's parent has exited.

        A fork has the stack of the process that forked it, and a foster parent has not.
        """
        parent = self._stats.get(stat.parent)
        stacks = {stat.stack_start, parent.stack_start if parent else 0}
        return stat.is_fork and len(stacks) == 2 and 0 not in stacks

    def _from(self, line: list[int]) -> Descent:
        parents = [self._stats[pid].parent for pid in line[:-1]]
        return Descent(line[-1], is_inferred=parents != line[1:])

    def _is_lone_app(self, pid: int) -> bool:
        """A program that embeds ART does not show whether it is a zygote. ART's launchers do."""
        layout = self._layout(pid)
        return (
            not self.claims_zygote(pid)
            and isinstance(layout, ProcessLayout)
            and any(_LAUNCHER.fullmatch(mapping.name) for mapping in layout.mappings)
        )

    def _layout(self, pid: int) -> ProcessLayout | ProcessError:
        return self._processes.layouts([pid])[pid]

    def forebears(self, pid: int) -> Iterator[int]:
        """Nearest first, up to the one that started the program."""
        # The table is not read in one instant, so reused pids can close a circle.
        seen = {pid}
        while pid in self._stats and (above := self._forebear(self._stats[pid])):
            if above in seen:
                return
            seen.add(pid := above)
            yield pid

    def _forebear(self, stat: ProcessStat) -> int | None:
        # Whatever is above a process that has run a program of its own is no zygote of it.
        if not stat.is_fork:
            return None
        if self.is_orphan(stat):
            return self._founder(stat)
        # Only root is shown the stack of init, by which its foster children are known.
        return (stat.parent == _INIT and self._founder(stat)) or stat.parent or None

    def _founder(self, orphan: ProcessStat) -> int | None:
        """The process that started the program. Its stack lies at a random address."""
        founders = [
            stat.pid
            for stat in self._stats.values()
            if stat.stack_start == orphan.stack_start != 0
            and not stat.is_fork
            and stat.start_time <= orphan.start_time
        ]
        return founders[0] if len(founders) == 1 else None


def _called(line: list[int]) -> str:
    return f"its forebear, process {line[-1]}," if line[1:] else "it"
