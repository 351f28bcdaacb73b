"""The processes that --name, --children-of and --all stand for."""

from collections.abc import Collection, Iterator
from itertools import filterfalse

from pytest_imgdiag.capture.discovery.placement import ProcessLayout
from pytest_imgdiag.capture.discovery.survey import LiveProcess, Survey
from pytest_imgdiag.capture.targets.procfs import DeniedError, NotArtError, ProcessError
from pytest_imgdiag.snapshot.selection import Selection, name_matches
from pytest_imgdiag.text import counted, printable, with_pid

Found = dict[int, LiveProcess | ProcessError]


class Sweeps:
    """Finds a sweep's processes, and warns of all that it leaves out but their zygotes."""

    def __init__(self, survey: Survey) -> None:
        self._survey = survey
        self._lineage = survey.lineage
        self._stats = sorted(stat for stat in survey.stats.values() if not stat.is_kernel_thread)
        self._left_out: dict[int, str] = {}
        self._unchecked: set[int] = set()
        self._older_than_trace: set[int] = set()

    def of(self, selection: Selection) -> Iterator[tuple[str, Found]]:
        """What each sweep looks for, and what it finds."""
        for pattern in selection.names:
            yield f"ART process named {printable(pattern)}", self._named(pattern)
        for parent in selection.children_of:
            yield f"ART child of process {parent}", self._children_of(parent)
        if selection.all_processes:
            yield "child of a zygote", self._children_of_zygotes()

    def warnings(self, enrolled: Collection[int]) -> list[str]:
        warnings = [
            f"{with_pid(printable(self._survey.name(pid)), pid)} is left out: {reason}; "
            "select it with --pid"
            for pid, reason in self._left_out.items()
            if pid not in enrolled
        ]
        warnings += [
            f"{with_pid(printable(self._survey.name(pid)), pid)} is left out: "
            "it was forked before the trace"
            for pid in sorted(self._older_than_trace)
        ]
        if self._unchecked:
            warnings.append(
                f"{counted(len(self._unchecked), 'process', 'processes')} of other users could "
                "not be checked for an ART image; run as root"
            )
        return warnings

    def _named(self, pattern: str) -> Found:
        survey = self._survey
        pids = [stat.pid for stat in self._stats]
        survey.fetch_names(pids)
        matches = [pid for pid in pids if name_matches(survey.name(pid), pattern)]
        self._older_than_trace |= {
            pid for pid in matches if self._is_passed_over(pid) and self._has_zygote_parent(pid)
        }
        found = self._live_processes(matches)
        self._unchecked |= survey.nameless - found.keys()
        # A child can have its zygote's name.
        zygotes = _zygotes_of(found)
        for pid in sorted(zygotes & found.keys() - {survey.zygote_pid}):
            if not self._lineage.claims_zygote(pid):
                self._left_out[pid] = "it was taken for the zygote of the processes that it forked"
        return {pid: live_process for pid, live_process in found.items() if pid not in zygotes}

    def _children_of(self, parent: int) -> Found:
        """Find a zygote's children and their own forks.

        The forks count too, since a snapshot knows only the zygote of each process.
        """
        if parent not in self._survey.stats:
            raise ProcessError(parent, "does not exist, so it has no children to measure")
        children = [stat.pid for stat in self._stats if stat.parent == parent]
        lineage = self._lineage
        forks = [
            stat.pid
            for stat in self._stats
            if stat.parent != parent and parent in lineage.forebears(stat.pid)
        ]
        lineage.fetch(forks)
        descents = {pid: lineage.descent(pid) for pid in forks}
        return self._live_processes(
            children
            + [pid for pid, each in descents.items() if each.zygote == parent or each.fault]
        )

    def _children_of_zygotes(self) -> Found:
        survey, lineage = self._survey, self._lineage
        stats = [stat for stat in self._stats if stat.parent]
        parents = survey.layouts(stat.parent for stat in stats)
        children = [stat.pid for stat in stats if isinstance(parents[stat.parent], ProcessLayout)]
        # These may have a zygote that has exited or cannot be read, which must not hide them.
        doubtful = [
            stat.pid
            for stat in stats
            if stat.is_fork
            and not stat.has_exited
            and not isinstance(parents[stat.parent], ProcessLayout)
            and (lineage.is_orphan(stat) or not isinstance(parents[stat.parent], NotArtError))
        ]
        own = survey.layouts(doubtful)
        closed = [pid for pid in doubtful if isinstance(own[pid], DeniedError)]
        survey.fetch_names([*children, *doubtful, *(survey.stats[pid].parent for pid in closed)])
        unknown = {pid for pid in closed if not lineage.may_have_zygote(pid)}
        self._unchecked |= unknown
        found = self._live_processes([pid for pid in children + doubtful if pid not in unknown])
        zygotes = _zygotes_of(found)
        apps: Found = {}
        for pid, each in found.items():
            if lineage.is_child_zygote(pid):
                if pid not in zygotes:
                    self._left_out[pid] = "it is named as a zygote, and has no child"
            elif isinstance(each, NotArtError) or self._is_of_zygote(pid):
                apps[pid] = each
            elif pid not in zygotes:
                self._left_out[pid] = "no zygote forked it"
        return apps

    def _is_of_zygote(self, pid: int) -> bool:
        descent = self._lineage.descent(pid)
        return bool(descent.zygote or descent.fault) or self._has_zygote_parent(pid)

    def _has_zygote_parent(self, pid: int) -> bool:
        """Tell whether a process's parent is a zygote.

        Such a child may have started a runtime of its own, as an app with a wrap.sh does.
        """
        parent = self._survey.stats[pid].parent
        return parent == self._survey.zygote_pid or self._lineage.is_zygote(parent)

    def _is_passed_over(self, pid: int) -> bool:
        return (pid, self._survey.stats[pid].start_time) in self._survey.passed_over

    def _live_processes(self, pids: list[int]) -> Found:
        """Look up these processes, without the zombies that never were apps.

        A zombie whose parent is a zygote was an app, so it is kept to be listed as gone.
        """
        stats = self._survey.stats
        return self._survey.live_processes(
            [
                pid
                for pid in filterfalse(self._is_passed_over, pids)
                if not stats[pid].has_exited
                or (stats[pid].is_fork and self._lineage.descent(pid).zygote == stats[pid].parent)
            ]
        )


def _zygotes_of(found: Found) -> set[int]:
    return {
        each.zygote.pid for each in found.values() if isinstance(each, LiveProcess) and each.zygote
    }
