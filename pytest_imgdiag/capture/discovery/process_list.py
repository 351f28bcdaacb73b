"""The processes that a selection asks for, and what becomes of those that fail."""

from collections.abc import Iterator
from dataclasses import replace

from pytest_imgdiag.capture.discovery.survey import LiveProcess, Survey, without_zygote
from pytest_imgdiag.capture.discovery.sweeps import Found, Sweeps
from pytest_imgdiag.capture.targets.procfs import EndedError, NotArtError, ProcessError
from pytest_imgdiag.errors import MeasurementError, UsageError
from pytest_imgdiag.process_names import stable_name
from pytest_imgdiag.snapshot.model import GoneProcess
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

    def has_forks(self, pid: int) -> bool:
        return pid in self._survey.forking_pids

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

    def admit_latecomers(self, survey: Survey) -> bool:
        """Add the selected processes that started during a wait, and tell whether any did."""
        self._look_again(survey)
        admitted = False
        for wanted, found in self._latecomers(survey):
            self._swept[wanted] += found
            self._admit(found)
            for pid in filter(self._live_processes.__contains__, found):
                admitted = True
                if earlier := self._predecessor(pid):
                    self.gone.remove(earlier)
                    self.warnings.append(
                        f"{with_pid(printable(earlier.name), earlier.pid)} exited during the "
                        f"wait, so its successor, process {pid}, was measured"
                    )
        self._check_sweeps()
        return admitted

    def refresh(self, survey: Survey) -> None:
        """Note the selected processes that started too late to be measured.

        A process that has restarted counts as unread, unless Android may kill it at will.
        """
        self._look_again(survey)
        for wanted, found in self._latecomers(survey):
            for pid, each in found.items():
                if isinstance(each, LiveProcess):
                    earlier = self._predecessor(pid)
                    if not earlier or survey.may_be_killed(pid):
                        self.warnings.append(
                            f"{with_pid(printable(each.name), pid)} is left out: "
                            "it matched the selection only after the last wait had begun"
                        )
                        continue
                    reason = f"replaced process {earlier.pid} too late to be waited for"
                    each = ProcessError(pid, f"{reason}; find out why it restarts")
                self._swept[wanted].insert(0, pid)
                self._fail(each)
        self._check_sweeps()

    def _look_again(self, survey: Survey) -> None:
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
        self._survey = survey

    def _latecomers(self, survey: Survey) -> Iterator[tuple[str, Found]]:
        """Yield each sweep's new processes: they have started, or left a USAP pool."""
        parents = tuple(pid for pid in self._selection.children_of if pid in survey.stats)
        known = {*self._live_processes, *(each.pid for each in self.gone)}
        for wanted, found in Sweeps(survey).of(replace(self._selection, children_of=parents)):
            late = {
                pid: each
                for pid, each in found.items()
                if pid not in known and not isinstance(each, NotArtError)
            }
            known.update(late)
            yield wanted, late

    def _predecessor(self, pid: int) -> GoneProcess | None:
        """Return a process of the same name that has ended, if there is one."""
        name = stable_name(self.own_name(pid))
        ended = (each for each in self.gone if each.has_ended)
        return next((each for each in ended if stable_name(each.name) == name), None)

    def _fail(self, error: ProcessError) -> None:
        if error.pid in self._explicit:
            raise error
        self._live_processes.pop(error.pid, None)
        self._failures[error.pid] = error
        has_ended = isinstance(error, EndedError)
        self.gone.append(GoneProcess(error.pid, self.own_name(error.pid), error.reason, has_ended))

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
