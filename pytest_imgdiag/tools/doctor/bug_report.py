"""What ``doctor --save`` writes: versions, commands and mappings, and no memory content."""

import platform
from contextlib import closing
from dataclasses import asdict
from importlib.metadata import version

from pytest_imgdiag.capture.discovery.image_store import ImageStore
from pytest_imgdiag.capture.discovery.survey import Survey
from pytest_imgdiag.capture.targets.base import ReadFailure, ReadFile, Target
from pytest_imgdiag.capture.targets.command_log import logging_commands
from pytest_imgdiag.capture.targets.procfs import decode, proc_path
from pytest_imgdiag.errors import MeasurementError
from pytest_imgdiag.snapshot.selection import Selection, name_matches
from pytest_imgdiag.stored import Json
from pytest_imgdiag.tools.doctor.checks import Diagnosis, diagnoses_json
from pytest_imgdiag.tools.doctor.diagnosis import diagnose, sources_of
from pytest_imgdiag.workflows.attachment import open_target
from pytest_imgdiag.workflows.targets import TargetOptions

_PACKAGES = ("pytest-imgdiag", "adbutils", "numpy", "pytest")
_MAX_PROCESSES = 12


def diagnose_for_bug_report(options: TargetOptions) -> tuple[list[Diagnosis], Json]:
    with logging_commands() as commands:
        diagnoses = diagnose(options)
    sources = sources_of(options)
    return diagnoses, {
        **diagnoses_json(diagnoses),
        "host": {"system": platform.platform(), "python": platform.python_version()},
        "versions": {package: version(package) for package in _PACKAGES},
        "commands": list(map(asdict, commands)),
        "mappings": {
            name: _mappings(source) for name, source in sources.items() if not source.snapshots
        },
    }


def _mappings(options: TargetOptions) -> Json:
    """Read apart from the trial capture, since they matter most when that has failed."""
    try:
        with closing(open_target(options)) as target:
            return {"processes": _processes(target, options)}
    except MeasurementError as error:
        return {"processes": None, "error": str(error)}


def _processes(target: Target, options: TargetOptions) -> list[Json]:
    survey = Survey(target, ImageStore(target, None, None), Selection(), needs_zygote=False)
    pids = _telling_pids(survey, options)[:_MAX_PROCESSES]
    results = target.read([ReadFile(proc_path(pid, "maps")) for pid in pids])
    return [
        {"pid": pid, "parent": survey.stats[pid].parent, "name": survey.name(pid)}
        | (
            {"maps": None, "error": maps.fault.value}
            if isinstance(maps, ReadFailure)
            else {"maps": decode(maps).splitlines()}
        )
        for pid, maps in zip(pids, results, strict=True)
    ]


def _telling_pids(survey: Survey, options: TargetOptions) -> list[int]:
    """The selected processes and their zygotes, or else each zygote and its oldest child."""
    stats = survey.stats
    by_age = sorted(stats, key=lambda pid: (stats[pid].start_time, pid))
    running = [pid for pid in by_age if not (stats[pid].has_exited or stats[pid].is_kernel_thread)]
    pids, parents = [pid for pid, _ in options.pids], list(options.children_of)
    if options.names or options.all_processes:
        survey.fetch_names(running)
    for pattern in options.names:
        pids += [pid for pid in running if name_matches(survey.name(pid), pattern)][:2]
    if options.all_processes:
        parents += filter(survey.lineage.is_zygote, running)
    for parent in parents:
        pids += [parent, *[pid for pid in running if stats[pid].parent == parent][:1]]
    pids += [stats[pid].parent for pid in pids if pid in stats and stats[pid].is_fork]
    return [pid for pid in dict.fromkeys([*pids, options.zygote_pid]) if pid and pid in stats]
