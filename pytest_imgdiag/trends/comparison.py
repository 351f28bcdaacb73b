"""What is new, gone, grown and shrunk between two measurements. Things are matched by name."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from pytest_imgdiag.errors import MeasurementError
from pytest_imgdiag.history.baseline import (
    Samples,
    is_very_different_age,
    middle,
)
from pytest_imgdiag.history.former_paths import with_paths_of
from pytest_imgdiag.history.runs import (
    RecordedPage,
    RecordedProcess,
    Run,
    are_of_one_image,
)
from pytest_imgdiag.metrics.names import IMAGE, RUNTIME_DIRTY_BYTES, Metrics, Number
from pytest_imgdiag.trends.class_moves import ClassMoves, class_moves
from pytest_imgdiag.trends.memory import (
    MemoryChange,
    dirty_bytes,
    new_false_dirty_pages,
    pages_per_process,
    whole_processes_bytes,
)
from pytest_imgdiag.trends.series import SeriesKey, series_of
from pytest_imgdiag.trends.typical_process import ITEM_METRICS, TypicalProcess

NEW, GONE, GROWN, SHRUNK, MOVED = "new", "gone", "grown", "shrunk", "moved"


@dataclass
class Difference:
    section: str
    name: str
    status: str
    before: Metrics
    after: Metrics
    runtime_owned: bool
    # The space that its objects now lie in, if they were all in another.
    moved_to: str | None = None

    def rise(self, metric: str) -> Number:
        return (self.after[metric] or 0) - (self.before[metric] or 0)


@dataclass
class ProcessComparison:
    name: str
    abi: str
    against: str
    totals_before: Metrics
    totals_after: Metrics
    differences: list[Difference]
    # None if a side does not list its false-dirty pages.
    new_false_dirty_pages: list[RecordedPage] | None = None


@dataclass
class Comparison:
    before: str
    after: str
    processes: list[ProcessComparison]
    new_processes: list[str]
    gone_processes: list[str]
    # By rule id: the values of the rules that need no process, before and after.
    figures: dict[str, tuple[Number, Number]]
    warnings: list[str]
    # Without the zygotes, whose pages their children share.
    memory: MemoryChange = field(default_factory=MemoryChange)
    # None unless both sides have their zygote's classes, as snapshots and histories do.
    classes: ClassMoves | None = None


def compare(before: Sequence[Run], after: Sequence[Run]) -> Comparison:
    """Raises ``MeasurementError`` if the two have nothing comparable."""
    before = with_paths_of(before, after)
    then, now = _figures(before), _figures(after)
    figures = {key: (then[key], now[key]) for key in then if key in now}
    result = Comparison(before[0].release, after[0].release, [], [], [], figures, [])
    old, new = _samples(before, zygotes=False), _samples(after, zygotes=False)
    pairs = _pair(list(old), list(new))
    if not pairs and not figures:
        raise MeasurementError(
            f"{result.before} ({_summary(old)}) and {result.after} ({_summary(new)}) have "
            "no process of one name, ABI and reference; name them alike with --pid NAME=PID"
        )
    of_runtime = _have_runtime(before) and _have_runtime(after)
    if not of_runtime and (_have_runtime(before) or _have_runtime(after)):
        lacking = result.after if _have_runtime(before) else result.before
        result.warnings.append(
            f"{lacking} lacks the zygote's heap and LinearAlloc, so only the boot image is "
            "compared, and a class that has left it looks like a gain"
        )
    for old_key, new_key in pairs.items():
        sides = _side(before, old_key, old), _side(after, new_key, new)
        _add_process(result, *sides, with_pages=True, of_runtime=of_runtime)
    measured = [p.totals.get(RUNTIME_DIRTY_BYTES) for r in (*before, *after) for p in _children(r)]
    metric = RUNTIME_DIRTY_BYTES if of_runtime and None not in measured else "dirty_bytes"
    result.gone_processes = [key.process for key in old if key not in pairs]
    result.new_processes = [key.process for key in new if key not in pairs.values()]
    result.memory = MemoryChange(
        dirty_bytes((old[key] for key in pairs), metric),
        dirty_bytes((new[key] for key in pairs.values()), metric),
        dirty_bytes((new[key] for key in new.keys() - pairs.values()), metric),
        dirty_bytes((old[key] for key in old.keys() - pairs), metric),
        pages_per_process(old[key] for key in pairs),
        pages_per_process(new[key] for key in pairs.values()),
    )

    old, new = _samples(before, zygotes=True), _samples(after, zygotes=True)
    result.classes, result.memory.metric = class_moves(before, after), metric
    if metric == RUNTIME_DIRTY_BYTES:
        memory = result.memory
        memory.zygotes_bytes = dirty_bytes(old.values(), metric), dirty_bytes(new.values(), metric)
        memory.whole_processes_bytes = whole_processes_bytes(before), whole_processes_bytes(after)
    for old_key, new_key in _pair(list(old), list(new)).items():
        sides = _side(before, old_key, old), _side(after, new_key, new)
        _add_process(result, *sides, with_pages=False)
    return result


def differences(old: TypicalProcess, new: TypicalProcess) -> list[Difference]:
    """Ranked by the pages that they add or give back. The runtime's own come last."""
    clean: Metrics = dict.fromkeys(ITEM_METRICS, 0)
    found = []
    for item in sorted({*old.items, *new.items}):
        then, now = old.items.get(item, clean), new.items.get(item, clean)
        owned = all(item in side.runtime_owned for side in (old, new) if item in side.items)
        difference = Difference(*item, GROWN, then, now, owned)
        # Objects decide, because a rebuild alone can spread the same ones over more pages.
        rise = difference.rise("dirty_objects") or difference.rise("touched_pages")
        if item not in old.items:
            difference.status = NEW
        elif item not in new.items:
            difference.status = GONE
        elif rise < 0:
            difference.status = SHRUNK
        was_in, is_in = old.spaces[item], new.spaces[item]
        if len(was_in) == len(is_in) == 1 and was_in != is_in:
            (difference.moved_to,) = is_in
            if not difference.rise("dirty_objects"):
                difference.status = MOVED
        if rise or difference.moved_to:
            found.append(difference)
    return sorted(
        found,
        key=lambda d: (d.runtime_owned, -abs(d.rise("touched_pages")), -d.rise("dirty_objects")),
    )


class _ComparedProcess(NamedTuple):
    """One side of a pair, with the runs of its device and ABI."""

    key: SeriesKey
    samples: Samples
    runs: list[Run]


def _side(
    runs: Sequence[Run], key: SeriesKey, samples: Mapping[SeriesKey, Samples]
) -> _ComparedProcess:
    own = [run for run in runs if (run.device, run.abi) == (key.device, key.abi)]
    return _ComparedProcess(key, samples[key], own)


def _add_process(
    result: Comparison,
    before: _ComparedProcess,
    after: _ComparedProcess,
    *,
    with_pages: bool,
    of_runtime: bool = False,
) -> None:
    _require_same_page_size(before.runs + after.runs)
    same_image = are_of_one_image(before.runs + after.runs)
    old = TypicalProcess(before.samples, with_placeholders=same_image, of_runtime=of_runtime)
    new = TypicalProcess(after.samples, with_placeholders=same_image, of_runtime=of_runtime)
    name = " -> ".join(dict.fromkeys((before.key.process, after.key.process)))
    process = ProcessComparison(
        name, after.key.abi, after.key.against, old.totals, new.totals, differences(old, new)
    )
    if with_pages:
        process.new_false_dirty_pages = new_false_dirty_pages(
            before.samples, after.samples, same_image=same_image
        )
    result.processes.append(process)
    if old.left_out or new.left_out:
        result.warnings.append(
            f"{len(old.left_out):,} and {len(new.left_out):,} placeholders of {name} count only in "
            "the totals and causes, as two builds number them differently; what is new or gone "
            "may be among them, so capture with --sysroot"
        )
    if is_very_different_age(old.age_seconds, new.age_seconds):
        ages = f"{old.age_seconds:.0f} s and {new.age_seconds:.0f} s"
        result.warnings.append(f"the ages of {name} are {ages}; pages get dirty with age")


def _children(run: Run) -> list[RecordedProcess]:
    return [process for process in run.processes if process.against != IMAGE]


def _have_runtime(runs: Sequence[Run]) -> bool:
    """Tell whether the runs have children of a zygote, each with all three spaces."""
    children = [process for run in runs for process in _children(run)]
    return bool(children) and all(process.zygote_spaces for process in children)


def _samples(runs: Sequence[Run], *, zygotes: bool) -> dict[SeriesKey, Samples]:
    series = series_of(runs, zygotes=zygotes)
    return {key: by_release[runs[0].release] for key, by_release in series.items()}


def _pair(old: list[SeriesKey], new: list[SeriesKey]) -> dict[SeriesKey, SeriesKey]:
    """By name and device. A side's only name, or only device, pairs with the other's only one."""
    free = {
        part: ""
        for part in ("process", "device")
        if all(len({getattr(key, part) for key in keys}) == 1 for keys in (old, new))
    }
    partners = {key._replace(**free): key for key in new}
    return {key: partners[match] for key in old if (match := key._replace(**free)) in partners}


def _require_same_page_size(runs: Sequence[Run]) -> None:
    sizes = {str(run.page_size) for run in runs}
    if len(sizes) > 1:
        raise MeasurementError(f"the page sizes {' and '.join(sorted(sizes))} cannot be compared")


def _summary(samples: Mapping[SeriesKey, Samples]) -> str:
    described = [f"{key.process}, {key.abi}, against the {key.against}" for key in samples]
    return "; ".join(described[:3]) + ("; ..." if len(described) > 3 else "")


def _figures(runs: Sequence[Run]) -> dict[str, Number]:
    keys = sorted({key for run in runs for key in run.figures})
    return {key: middle(run.figures[key] for run in runs if key in run.figures) for key in keys}
