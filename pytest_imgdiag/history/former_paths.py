"""Matches the objects of two builds. A rebuild can give an object another shortest path."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

from pytest_imgdiag.history.runs import RecordedProcess, Run
from pytest_imgdiag.metrics.catalog import is_placeholder


def former_paths(run: Run, others: Iterable[Run]) -> dict[str, str]:
    """The paths of other runs that lead, in this run's image, to an object with another path."""
    if run.catalog is None:
        return run.former_paths
    names = {path for other in others if other.abi == run.abi for path in _paths_in(other)}
    shortest = run.catalog.respelled(name for name in names if not is_placeholder(name)).items()
    return {name: path for name, path in shortest if path != name and not is_placeholder(path)}


def with_paths_of(runs: Sequence[Run], others: Sequence[Run]) -> list[Run]:
    """``runs``, with each object under the path that it has in ``others``."""
    result = []
    for run in runs:
        alike = [other for other in others if other.abi == run.abi]
        # A path that starts at a class which only one build has can be followed only there.
        known = {path for other in alike for path in _dirty_paths(other)}
        renames = {own: path for path, own in former_paths(run, alike).items() if path in known}
        for other in alike:
            renames |= former_paths(other, [run])
        result.append(_renamed(run, renames))
    return result


def with_newest_paths(runs: Sequence[Run], keep: str = "") -> list[Run]:
    """Runs, oldest first, with one path for each object: its newest, or else ``keep``."""
    by_target: dict[tuple[str, str], dict[str, str]] = {}
    renamed = []
    for run in reversed(runs):
        later = by_target.setdefault((run.device, run.abi), {})
        renamed.append(_renamed(run, later))
        later |= {former: later.get(path, path) for former, path in run.former_paths.items()}
    # Where ``keep`` is a former path, its object goes back to it.
    kept = {target: {newest[keep]: keep} for target, newest in by_target.items() if keep in newest}
    return [_renamed(run, kept.get((run.device, run.abi), {})) for run in reversed(renamed)]


def _dirty_paths(run: Run) -> set[str]:
    return {path for p in (*run.processes, *run.zygotes) for path in p.columns.paths if path}


def _paths_in(run: Run) -> set[str]:
    """Return a run's dirty paths and its former paths, which cover the runs before it."""
    return _dirty_paths(run) | run.former_paths.keys()


def _renamed(run: Run, paths: Mapping[str, str]) -> Run:
    def renamed(process: RecordedProcess) -> RecordedProcess:
        if paths.keys().isdisjoint(process.columns.paths):
            return process
        return replace(process, objects=process.columns.renamed(paths))

    if not paths:
        return run
    processes, zygotes = (list(map(renamed, each)) for each in (run.processes, run.zygotes))
    return replace(run, processes=processes, zygotes=zygotes)
