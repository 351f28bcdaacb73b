"""The processes that a selection asks for, and what becomes of those that fail."""

from dataclasses import replace

from pytest_imgdiag.capture.layout import Layout
from pytest_imgdiag.capture.procfs import (
    DeniedError,
    NotArtError,
    ProcessError,
    ProcessStat,
)
from pytest_imgdiag.capture.selection import Selection, name_matches
from pytest_imgdiag.capture.snapshot import EXITED, GoneProcess
from pytest_imgdiag.capture.survey import Subject, Survey, is_zygote_name, without_zygote
from pytest_imgdiag.errors import MeasurementError, UsageError
from pytest_imgdiag.text import counted, printable


class EmptySweepError(MeasurementError):
    """A name or a sweep is left without any process to measure."""


class Roster:
    """Each pid must be measured, and at least one process of each name and of each sweep."""

    def __init__(self, survey: Survey, selection: Selection) -> None:
        if selection.is_empty:
            raise UsageError("no process is selected; give --pid, --name, --children-of or --all")
        self._survey = survey
        self._explicit = dict(selection.pids)
        self._swept: dict[str, list[int]] = {}
        self._failures: dict[int, ProcessError] = {}
        self._subjects: dict[int, Subject] = {}
        self.gone: list[GoneProcess] = []
        self.warnings: list[str] = []
        self._enrol(selection)

    @property
    def subjects(self) -> list[Subject]:
        return list(self._subjects.values())

    @property
    def zygotes(self) -> list[Subject]:
        return list(dict.fromkeys(each.zygote for each in self.subjects if each.zygote))

    def own_name(self, pid: int) -> str:
        """The name that a process has, whatever the selection calls it."""
        return self._survey.name(pid)

    def drop(self, error: ProcessError) -> None:
        """Record that a process failed, and with it any that it is the zygote of."""
        error = self._survey.explained(error)
        for child in self.subjects:
            if child.zygote and child.zygote.pid == error.pid:
                self._fail(without_zygote(child.pid, error))
        if error.pid in self._subjects:
            self._fail(error)
        self._check_sweeps()

    def refresh(self, survey: Survey) -> None:
        """Look at the same processes again after a wait: their images and names can change."""
        for pid, found in survey.subjects(list(self._subjects)).items():
            earlier = self._subjects[pid]
            if isinstance(found, ProcessError):
                self._fail(found)
            elif earlier.zygote and not found.zygote and survey.needs_zygote:
                self._fail(without_zygote(pid, ProcessError(earlier.zygote.pid, EXITED)))
            else:
                # The earlier stat stays, so that a reused pid is noticed at the end.
                self._subjects[pid] = replace(
                    found,
                    stat=earlier.stat,
                    name=self._explicit.get(pid) or found.name,
                    warnings=list(dict.fromkeys(earlier.warnings + found.warnings)),
                )
        self._check_sweeps()

    def _fail(self, error: ProcessError) -> None:
        if error.pid in self._explicit:
            raise error
        self._subjects.pop(error.pid, None)
        self._failures[error.pid] = error
        self.gone.append(GoneProcess(error.pid, self.own_name(error.pid), error.reason))

    def _check_sweeps(self) -> None:
        for wanted, pids in self._swept.items():
            if not any(pid in self._subjects for pid in pids):
                causes = [f": {self._failures[pid]}" for pid in pids if pid in self._failures]
                raise EmptySweepError(f"found no {wanted} to measure{''.join(causes[:1])}")

    def _enrol(self, selection: Selection) -> None:
        self._admit(self._survey.subjects(list(self._explicit)))
        for pattern in selection.names:
            self._sweep(f"ART process named {printable(pattern)}", self._named(pattern))
        for parent in selection.children_of:
            self._sweep(f"ART child of process {parent}", self._children_of(parent))
        if selection.all_processes:
            self._sweep("child of a zygote", self._children_of_zygotes())
        for pid, name in self._explicit.items():
            self._subjects[pid].name = name or self._subjects[pid].name

    def _sweep(self, wanted: str, found: dict[int, Subject | ProcessError]) -> None:
        self._swept[wanted] = list(found)
        self._failures |= {pid: e for pid, e in found.items() if isinstance(e, NotArtError)}
        self._admit({pid: each for pid, each in found.items() if pid not in self._failures})
        self._check_sweeps()

    def _admit(self, found: dict[int, Subject | ProcessError]) -> None:
        self._survey.fetch_names(pid for pid in found if pid in self._survey.stats)
        for pid, subject in found.items():
            if isinstance(subject, ProcessError):
                self._fail(subject)
            else:
                self._subjects.setdefault(pid, subject)

    def _user_processes(self) -> list[ProcessStat]:
        return sorted(stat for stat in self._survey.stats.values() if not stat.is_kernel_thread)

    def _named(self, pattern: str) -> dict[int, Subject | ProcessError]:
        survey = self._survey
        pids = [stat.pid for stat in self._user_processes()]
        survey.fetch_names(pids)
        found = survey.subjects([pid for pid in pids if name_matches(survey.name(pid), pattern)])
        # A child can have its zygote's name.
        zygotes = {s.zygote.pid for s in found.values() if isinstance(s, Subject) and s.zygote}
        return {pid: subject for pid, subject in found.items() if pid not in zygotes}

    def _children_of(self, parent: int) -> dict[int, Subject | ProcessError]:
        if parent not in self._survey.stats:
            raise ProcessError(parent, "does not exist, so it has no children to measure")
        return self._survey.subjects([s.pid for s in self._user_processes() if s.parent == parent])

    def _children_of_zygotes(self) -> dict[int, Subject | ProcessError]:
        survey = self._survey
        stats = [stat for stat in self._user_processes() if stat.parent]
        parents = survey.layouts(stat.parent for stat in stats)
        children = [stat.pid for stat in stats if isinstance(parents[stat.parent], Layout)]
        # These may have a zygote that has exited or cannot be read, which must not hide them.
        doubtful = [
            stat.pid
            for stat in stats
            if stat.is_fork
            and not stat.has_exited
            and not isinstance(parents[stat.parent], Layout)
            and (survey.is_orphan(stat) or not isinstance(parents[stat.parent], NotArtError))
        ]
        own = survey.layouts(doubtful)
        closed = [pid for pid in doubtful if isinstance(own[pid], DeniedError)]
        survey.fetch_names([*children, *doubtful, *(survey.stats[pid].parent for pid in closed)])
        unknown = {
            pid for pid in closed if not is_zygote_name(survey.name(survey.stats[pid].parent))
        }
        if unknown:
            self.warnings.append(
                f"{counted(len(unknown), 'process', 'processes')} of other users could not be "
                "checked for an ART image; run as root"
            )
        doubtful = [pid for pid in doubtful if pid not in unknown]
        found = survey.subjects(
            [p for p in children + doubtful if not is_zygote_name(survey.name(p))]
        )
        return {
            pid: subject
            for pid, subject in found.items()
            if isinstance(subject, ProcessError) or subject.zygote or pid in doubtful
        }
