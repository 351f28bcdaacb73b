"""Writes a first threshold file from healthy runs."""

import json
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from pytest_imgdiag.budgets.accepted import (
    HOLDER,
    LOCK_PAGES,
    OBJECT,
    Entry,
    Written,
    without_numbers,
)
from pytest_imgdiag.budgets.authoring.needs import (
    LimitChooser,
    Need,
    Needs,
    add_needs,
    entries_for,
    hashes_behind_locks,
    highest,
    needs_of,
    usual_lock_pages,
    with_sometimes,
)
from pytest_imgdiag.budgets.authoring.yaml_text import (
    GroupNames,
    Tree,
    entry_text,
    flow_text,
    list_text,
    yaml_key,
)
from pytest_imgdiag.budgets.judging.allowances import Allowance
from pytest_imgdiag.budgets.judging.rule_values import RuleValues, require_objects
from pytest_imgdiag.budgets.judging.scope import labels
from pytest_imgdiag.budgets.limits import spell
from pytest_imgdiag.budgets.noise_margins import SPARE_LOCK_PAGES
from pytest_imgdiag.budgets.process_lists import is_transient_name, spelled_name
from pytest_imgdiag.budgets.reading.accepted_list import ACCEPTED
from pytest_imgdiag.budgets.reading.conditions import IMAGE_ID
from pytest_imgdiag.budgets.reading.load import MIN_AGE, SPACES, VERSION
from pytest_imgdiag.budgets.rules import (
    KNOWN_PROCESSES,
    NEW,
    PROCESS_GROUPS,
    PROCESSES,
    TOTALS,
    Subject,
)
from pytest_imgdiag.errors import UsageError
from pytest_imgdiag.grouping import grouped
from pytest_imgdiag.metrics.catalog import is_of_one_build
from pytest_imgdiag.metrics.names import IMAGE, RUNTIME_DIRTY_PAGES, UNEXPLAINED_PAGES, Number
from pytest_imgdiag.metrics.process_report import ProcessReport, may_be_killed
from pytest_imgdiag.metrics.report import ImageInfo, Report
from pytest_imgdiag.metrics.runtime import of_boot_image
from pytest_imgdiag.metrics.write_sites import Origin, is_traced_in_full
from pytest_imgdiag.metrics.writes import ProcessRows, WriteTables
from pytest_imgdiag.snapshot.spaces import BOOT_IMAGE, RUNTIME_SPACES
from pytest_imgdiag.text import counted

# By metric, and then by the name of the process.
_Limits = dict[str, dict[str, Number]]


class _RunProcess(NamedTuple):
    """One process of one run."""

    run: int
    name: str
    process: ProcessReport
    image: ImageInfo
    values: RuleValues

    @property
    def rows(self) -> ProcessRows:
        return self.values.tables.of(self.process)


def draft_thresholds(reports: Sequence[Report], *, of_sweep: bool = False) -> str:
    """Return a commented threshold file that all these runs pass.

    That of a sweep names its processes even if they all have one name.
    """
    references = sorted({process.against for report in reports for process in report.processes})
    if len(references) > 1:
        raise UsageError(
            "some of the processes have a zygote and some have none; "
            "write a file for each kind, or give --against image"
        )
    processes = [process for report in reports for process in report.processes]
    gaps = _common_gaps(processes)
    has_spaces = all(process.runtime for process in processes)
    views = [report.runtime if has_spaces else report for report in reports]
    samples = of_totals = _samples(views, [view.processes for view in views])
    if has_spaces and any(process.totals[RUNTIME_DIRTY_PAGES] is None for process in processes):
        # Every other total is the boot image's.
        of_totals = _samples(reports, [report.processes for report in reports])
    counts_locks = all(map(_shows_locks, samples))
    groups = GroupNames()
    entries = [entry_text(entry, groups) for entry in _entries(samples, counts_locks)]
    room = {"dirty_objects": "0"} | (
        {UNEXPLAINED_PAGES: str(SPARE_LOCK_PAGES)} if counts_locks else {}
    )
    lines = [
        "",
        "# Any write that is not under `accepted` fails. "
        + ("Locks may dirty a few more pages." if counts_locks else "Locks are not limited."),
        f"{NEW}: {flow_text(room)}",
        *_page_limits(of_totals, len(reports), of_sweep),
        *_zygote_limits(_samples(reports, [report.zygotes for report in reports]), has_spaces),
        *(("", f"{PROCESS_GROUPS}:") if groups.added else ()),
        *(f"  {name}: {list_text(members, 4)}" for name, members in groups.added.items()),
        "",
        "# What the processes are known to write. `imgdiag budgets accept` adds what is new.",
        f"{ACCEPTED}:" if entries else f"{ACCEPTED}: []",
        *(f"  - {entry}" for entry in entries),
    ]
    head = [
        f"# Written by `imgdiag budgets init` from {counted(len(reports), 'run')}.",
        f"version: {VERSION}",
        f"against: {references[0]}",
    ]
    if gaps:
        head.append(f"# This gate is weaker than usual, since the runs lack {' and '.join(gaps)}.")
    if has_spaces:
        head.append("# The rules on writes cover all that a process inherits from the runtime.")
    head.append(f"{SPACES}: [{', '.join(RUNTIME_SPACES if has_spaces else [BOOT_IMAGE])}]")
    if min_age := min(report.conditions.min_age_seconds for report in reports):
        head.append(f"{MIN_AGE}: {min_age:g}")
    has_placeholders = any(map(is_of_one_build, entries))
    if has_placeholders:
        head.append("# The <unnamed> names fit only this build. Give --sysroot to get real names.")
    return "\n".join([*head, _when(samples, has_placeholders), *lines]) + "\n"


def _common_gaps(processes: Sequence[ProcessReport]) -> list[str]:
    """Return the totals that no process has.

    Raise ``UsageError`` if only some processes lack one, since that would weaken the rules for all.
    """
    gaps = []
    for metric in ("dirty_pages", RUNTIME_DIRTY_PAGES):
        lacking = [process for process in processes if process.totals[metric] is None]
        if len(lacking) == len(processes):
            gaps.append(metric)
        elif lacking:
            raise UsageError(
                f"{labels(lacking)} has no {metric} ({lacking[0].unavailable[metric]}), but other "
                "processes do; a file for both would guard less, so give runs that are alike"
            )
    return gaps


def _samples(reports: Sequence[Report], by_run: Sequence[list[ProcessReport]]) -> list[_RunProcess]:
    samples = []
    for run, (report, processes) in enumerate(zip(reports, by_run, strict=True)):
        tables = WriteTables(report)
        values = {key: RuleValues((), tables, image) for key, image in report.images.items()}
        for each in processes:
            require_objects(each)
            name, image = spelled_name(each.name), report.images[each.image]
            samples.append(_RunProcess(run, name, each, image, values[each.image]))
    return samples


def _shows_locks(sample: _RunProcess) -> bool:
    """Where loading alone has copied most pages, a page with no change tells of no lock."""
    dirty = sample.process.totals["dirty_pages"]
    pages = sum(component.page_count for component in sample.image.components)
    return dirty is not None and (sample.process.against != IMAGE or dirty * 2 < pages)


def _entries(samples: Sequence[_RunProcess], counts_locks: bool) -> list[Entry]:
    # One run without a trace would make every lock look like something that varies.
    is_traced = counts_locks and all(is_traced_in_full(sample.process) for sample in samples)
    # A member of a USAP pool is never left out by name, since it may be an app by now.
    everyone = {sample.name for sample in samples if not is_transient_name(sample.name)}
    entries = list(entries_for(_needs(samples, is_traced), everyone))
    if counts_locks:
        counts = grouped(
            (sample.name, len(allowance.subtract(sample.rows.number).unexplained_pages))
            for allowance, own in _allowances(samples, entries)
            for sample in own
        )
        usual = {name: Need(usual_lock_pages(own)) for name, own in counts.items()}
        pages = {name: need for name, need in usual.items() if need.count or is_traced}
        lock_entries = entries_for({Written(LOCK_PAGES): pages}, everyone)
        entries += [replace(entry, traced=is_traced) for entry in lock_entries]
    return sorted(entries, key=lambda entry: entry.order)


def _allowances(
    samples: Sequence[_RunProcess], entries: Sequence[Entry]
) -> Iterator[tuple[Allowance, list[_RunProcess]]]:
    for table, own in grouped((sample.rows.table, sample) for sample in samples).items():
        names = own[0].values.entry_names(table)
        yield Allowance(entries, names, own[0].image.require_catalog()), own


def _needs(samples: Sequence[_RunProcess], is_traced: bool) -> Needs:
    """Collect what each process writes. What only some of its runs wrote is marked as such."""
    needs: Needs = {}
    seen, locked = Counter[tuple[Written, str]](), Counter[tuple[Written, str]]()
    runtimes = set[Written]()
    for allowance, own in _allowances(samples, ()):
        first_names = _first_names(needs, own[0].image)
        for sample in own:
            rows = allowance.rows_to_name(sample.rows.number, with_traced=is_traced)
            found = needs_of(allowance.names, rows).items()
            named = {first_names.get(written, written): need for written, need in found}
            add_needs(needs, sample.name, named)
            seen.update((written, sample.name) for written in named)
            hidden = hashes_behind_locks(allowance.names, sample.rows.number)
            locked.update((written, sample.name) for written in hidden if written.cause)
            runtimes.update(each for each, origin in hidden.items() if origin is Origin.RUNTIME)
    counts = Counter(sample.name for sample in samples)
    for (written, name), count in locked.items():
        # A monitor in every run may hide a hash in every run, which a later run then shows.
        if written in needs or (count == counts[name] and written not in runtimes):
            add_needs(needs, name, {written: Need()})
    return with_sometimes(needs, seen, counts)


def _first_names(needs: Needs, image: ImageInfo) -> dict[Written, Written]:
    """Keep one name for an object whose shortest path differs between the builds of the runs."""
    with_path = [written for written in needs if written.kind in (OBJECT, HOLDER)]
    paths = image.require_catalog().respelled({written.name for written in with_path})
    return {
        written._replace(name=without_numbers(paths[written.name])): written
        for written in with_path
        if written.name in paths
    }


def _page_limits(samples: Sequence[_RunProcess], run_count: int, of_sweep: bool) -> Iterator[str]:
    limits = _limits(samples, _page_metrics(samples), has_list=True)
    by_name = grouped(
        (sample.name, sample) for sample in samples if not is_transient_name(sample.name)
    )
    yield from ("", "# These limits leave room for the pages that ART dirties by chance.")
    is_chosen = any(sample.process.selected_by_name for sample in samples)
    if not by_name or not (len(by_name) > 1 or of_sweep or is_chosen):
        yield f"{TOTALS}: {flow_text(_of_all(limits))}"
        return
    yield "# A process that is absent is an error, unless it is optional."
    yield f"{PROCESSES}:"
    for name, own in sorted(by_name.items()):
        totals = {metric: spell(metric, by[name]) for metric, by in limits.items()}
        yield f"  {yaml_key(name)}: {flow_text({**_presence(own, run_count), TOTALS: totals})}"
    yield "# Any other process gets the highest page limit, and may make any accepted write."
    yield f"{KNOWN_PROCESSES}: {list_text(sorted(by_name), 2)}"


def _presence(own: Sequence[_RunProcess], run_count: int) -> dict[str, Tree]:
    if len({sample.run for sample in own}) < run_count:
        return {"optional": "true"}
    if any(sample.process.selected_by_name for sample in own):
        return {"required": "true"}
    return {"optional": "true"} if any(may_be_killed(each.process) for each in own) else {}


def _zygote_limits(zygotes: Sequence[_RunProcess], has_spaces: bool) -> Iterator[str]:
    if not zygotes:
        return
    metrics = [*_page_metrics(zygotes), "dirty_objects"]
    if has_spaces and all(each.process.totals[RUNTIME_DIRTY_PAGES] for each in zygotes):
        metrics.append(RUNTIME_DIRTY_PAGES)
    limits = _limits(zygotes, metrics, has_list=False)
    general = _of_all(limits)
    yield from ("", "# These limit what the zygote itself writes, which shows in no child.")
    yield from ("zygote:", f"  {TOTALS}: {flow_text(general)}")
    names = sorted({zygote.name for zygote in zygotes})
    own = {name: {m: spell(m, by[name]) for m, by in limits.items()} for name in names}
    if lower := {name: totals for name, totals in own.items() if totals != general}:
        yield f"  {PROCESSES}:"
        for name, totals in lower.items():
            yield f"    {yaml_key(name)}: {flow_text({'optional': 'true', TOTALS: totals})}"


def _limits(samples: Sequence[_RunProcess], metrics: Sequence[str], *, has_list: bool) -> _Limits:
    choosers = {s.values: LimitChooser(s.values, s.image, has_list=has_list) for s in samples}
    return {
        metric: highest(
            (each.name, choosers[each.values].limit(Subject(TOTALS, "", metric), each.process))
            for each in samples
        )
        for metric in metrics
    }


def _of_all(limits: _Limits) -> dict[str, str]:
    return {metric: spell(metric, max(by_name.values())) for metric, by_name in limits.items()}


def _page_metrics(samples: Sequence[_RunProcess]) -> list[str]:
    """Return the best page totals that every run has."""

    def is_measured(metric: str) -> bool:
        return all(sample.process.totals[metric] is not None for sample in samples)

    # Against the image, loading alone can copy nearly every page.
    if samples[0].process.against == IMAGE:
        return ["differing_pages"]
    if all(of_boot_image(sample.process) is not sample.process for sample in samples):
        return [RUNTIME_DIRTY_PAGES]
    if is_measured("dirty_pages"):
        return ["dirty_pages"]
    # Without frame numbers, only its being private shows a page rewritten with its own values.
    return ["differing_pages", *filter(is_measured, ["private_dirty_pages"])]


def _when(samples: Sequence[_RunProcess], for_these_builds: bool) -> str:
    facts = {"image_version": {sample.image.image_version for sample in samples}}
    if all(sample.image.abi for sample in samples):
        facts["abi"] = {str(sample.image.abi) for sample in samples}
    if for_these_builds:
        facts[IMAGE_ID] = {of_boot_image(sample.process).image for sample in samples}
    texts = {
        key: json.dumps(sorted(own) if len(own) > 1 else min(own)) for key, own in facts.items()
    }
    return f"when: {flow_text(texts)}"
