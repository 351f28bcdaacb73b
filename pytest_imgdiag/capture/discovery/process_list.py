"""The processes that a selection asks for, and what becomes of those that fail."""

from collections.abc import Container
from dataclasses import replace

from pytest_imgdiag.capture.discovery.survey import LiveProcess, Survey, without_zygote
from pytest_imgdiag.capture.discovery.sweeps import Found, Sweeps
from pytest_imgdiag.capture.targets.procfs import EndedError, NotArtError, ProcessError
from pytest_imgdiag.errors import MeasurementError, UsageError
from pytest_imgdiag.snapshot.model import EndedProcess, GoneProcess
from pytest_imgdiag.snapshot.selection import Selection
from pytest_imgdiag.text import printable, with_pid


class EmptySweepError(MeasurementError):
    """A name or a sweep is left without any process to measure."""


class ProcessList:
    """The processes to measure: every pid, and at least one for each name and each sweep."""

    def __init__(self, survey: Survey, selection: Selection) -> None:
        if selection.is_empty:
            raise UsageError("no process is selected; give --pid, --name, --children-of or --all")
        self._survey = survey
        self._selection = selection
        self._explicit = dict(selection.pids)
        self._swept: dict[str, list[int]] = {}
        self._failures: dict[int, ProcessError] = {}
        self._live_processes: dict[int, LiveProcess] = {}
        self.gone: list[GoneProcess] = []
        self.warnings: list[str] = []
        self._enrol(selection)

    @property
    def live_processes(self) -> list[LiveProcess]:
        return list(self._live_processes.values())

    @property
    def zygotes(self) -> list[LiveProcess]:
        return list(dict.fromkeys(each.zygote for each in self.live_processes if each.zygote))

    def own_name(self, pid: int) -> str:
        """The name that a process has, whatever the selection calls it."""
        return self._survey.name(pid)

    def is_child_zygote(self, pid: int) -> bool:
        return self._survey.lineage.is_child_zygote(pid)

    def drop(self, error: ProcessError) -> None:
        """Record that a process failed, and with it any that it is the zygote of."""
        error = self._survey.explained(error)
        for child in self.live_processes:
            if child.zygote and child.zygote.pid == error.pid:
                # A child zygote ends together with its children.
                has_ended = isinstance(error, EndedError) and self._survey.has_ended(child.pid)
                ended = EndedError(child.pid, f"has exited with its zygote, process {error.pid}")
                self._fail(ended if has_ended else without_zygote(child.pid, error))
        if error.pid in self._live_processes:
            self._fail(error)
        self._check_sweeps()

    def refresh(self, survey: Survey) -> None:
        """Look at the same processes again after a wait: their images and names can change."""
        for pid, found in survey.live_processes(list(self._live_processes)).items():
            earlier = self._live_processes[pid]
            if isinstance(found, ProcessError):
                self._fail(found)
            elif earlier.zygote and not found.zygote and survey.needs_zygote:
                self._fail(without_zygote(pid, EndedError(earlier.zygote.pid, "has exited")))
            else:
                # The earlier stat stays, so that a reused pid is noticed at the end.
                self._live_processes[pid] = replace(
                    found,
                    stat=earlier.stat,
                    name=self._explicit.get(pid) or found.name,
                    warnings=list(dict.fromkeys(earlier.warnings + found.warnings)),
                )
        self._check_sweeps()
        known = {*self._live_processes, *self._failures}
        self.warnings += latecomers(survey, self._selection, known, "the wait")

    def _fail(self, error: ProcessError) -> None:
        if error.pid in self._explicit:
            raise error
        self._live_processes.pop(error.pid, None)
        self._failures[error.pid] = error
        kind = EndedProcess if isinstance(error, EndedError) else GoneProcess
        self.gone.append(kind(error.pid, self.own_name(error.pid), error.reason))

    def _check_sweeps(self) -> None:
        for wanted, pids in self._swept.items():
            if not any(pid in self._live_processes for pid in pids):
                causes = [f": {self._failures[pid]}" for pid in pids if pid in self._failures]
                raise EmptySweepError(f"found no {wanted} to measure{''.join(causes[:1])}")

    def _enrol(self, selection: Selection) -> None:
        self._admit(self._survey.live_processes(list(self._explicit)))
        sweeps = Sweeps(self._survey)
        for wanted, found in sweeps.of(selection):
            self._sweep(wanted, found)
        self.warnings += sweeps.warnings({*self._live_processes, *self._failures})
        for pid, name in self._explicit.items():
            self._live_processes[pid].name = name or self._live_processes[pid].name

    def _sweep(self, wanted: str, found: Found) -> None:
        self._swept[wanted] = list(found)
        self._failures |= {pid: e for pid, e in found.items() if isinstance(e, NotArtError)}
        self._admit({pid: each for pid, each in found.items() if pid not in self._failures})
        self._check_sweeps()

    def _admit(self, found: Found) -> None:
        self._survey.fetch_names(pid for pid in found if pid in self._survey.stats)
        for pid, live_process in found.items():
            if isinstance(live_process, ProcessError):
                self._fail(live_process)
            else:
                self._live_processes.setdefault(pid, live_process)


def latecomers(survey: Survey, selection: Selection, known: Container[int], span: str) -> list[str]:
    """A process can start during a span of time, or leave a USAP pool and take an app's name."""
    parents = tuple(pid for pid in selection.children_of if pid in survey.stats)
    late = {
        pid: f"{with_pid(printable(survey.name(pid)), pid)} is left out: "
        f"it matched the selection only after {span} had begun"
        for _, found in Sweeps(survey).of(replace(selection, children_of=parents))
        for pid, each in found.items()
        if pid not in known and isinstance(each, LiveProcess)
    }
    return list(late.values())
