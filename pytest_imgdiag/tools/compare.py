"""Finds the two sides of a comparison, and prints what changed between them."""

import json
import os
from collections.abc import Iterator
from dataclasses import asdict
from pathlib import Path

from pytest_imgdiag.errors import BadFileError
from pytest_imgdiag.files import read_file, read_start
from pytest_imgdiag.history.folder import load_history
from pytest_imgdiag.history.runs import RecordedPage, Run, runs_of
from pytest_imgdiag.metrics.from_json import report_from_json
from pytest_imgdiag.metrics.names import RUNTIME_DIRTY_BYTES, RUNTIME_DIRTY_PAGES, Metric
from pytest_imgdiag.metrics.report import Report
from pytest_imgdiag.metrics.runtime import SPACE_TITLES
from pytest_imgdiag.stored import Json
from pytest_imgdiag.table import Cell, cell_text, table
from pytest_imgdiag.text import byte_size, capped, counted, printable
from pytest_imgdiag.trends.comparison import Comparison, Difference, ProcessComparison
from pytest_imgdiag.trends.memory import MemoryChange
from pytest_imgdiag.trends.typical_process import SECTIONS
from pytest_imgdiag.workflows.attachment import take_report
from pytest_imgdiag.workflows.targets import TargetOptions

MAX_REPORT_BYTES = 1 << 30
# Both the suffix of a snapshot and its first bytes.
_SNAPSHOT = "imgsnap"
SHOWN_TOTALS = ("dirty_pages", "differing_pages", "dirty_objects", "dirty_methods")
# A smaller share than these is left out of the headline. An app's heap varies with its collections.
_ZYGOTE_NOISE, _PROCESS_NOISE = 0.02, 0.5
_ROWS, _CLASSES = 25, 10
_CLASS_MOVES = {
    "moved_to_zygote_heap": "moved from the boot image to the zygote's heap",
    "moved_to_boot_image": "moved from the zygote's heap to the boot image",
    "left_boot_image": "left the boot image, so an app that needs one loads its own",
    "left_preload_list": "left the preload list, so an app that needs one initialises it itself",
}


def load_side(name: str, history: Path | None) -> list[Run]:
    """The runs of a file or, if there is none of this name, of a release."""
    if os.path.isfile(name):
        runs = runs_of(_load_report(Path(name)), name)
        if not runs:
            raise BadFileError(f"{name} holds no process")
        return runs
    if history is None:
        raise BadFileError(f"there is no file {name}; if it is a release, give --history DIR")
    return load_history(history).runs_of(name)


def _load_report(path: Path) -> Report:
    start = read_start(path)
    # JSON may have a byte order mark, and be UTF-16.
    is_json = start.lstrip(b"\xef\xbb\xbf\xfe\xff\0 \t\r\n").startswith((b"{", b"["))
    if start.startswith(_SNAPSHOT.encode()) or (path.suffix == f".{_SNAPSHOT}" and not is_json):
        return take_report(TargetOptions(snapshots=(path,)))

    def refuse_other_kinds(_: bytes) -> None:
        if not is_json:
            raise BadFileError(f"{path} is neither a snapshot nor a JSON report")

    content = read_file(path, limit=MAX_REPORT_BYTES, check_start=refuse_other_kinds)
    try:
        document = json.loads(content)
    except (ValueError, RecursionError) as error:
        raise BadFileError(f"{path} is neither a snapshot nor a JSON report: {error}") from error
    return report_from_json(document, str(path))


def comparison_json(comparison: Comparison) -> Json:
    figures = {key: {"before": a, "after": b} for key, (a, b) in comparison.figures.items()}
    memory = {
        **asdict(comparison.memory),
        "change_bytes": comparison.memory.change_bytes,
        "net_change_bytes": comparison.memory.net_change_bytes,
    }
    return {"schema": 1, **asdict(comparison), "figures": figures, "memory": memory}


def render_comparison(comparison: Comparison, *, detail: bool = False) -> str:
    lines = [*_memory(comparison), printable(f"{comparison.before} -> {comparison.after}")]
    lines += _class_moves(comparison, None if detail else _CLASSES)
    for process in comparison.processes:
        lines += ["", *_process(process, None if detail else _ROWS)]
    for what, names in (("new", comparison.new_processes), ("gone", comparison.gone_processes)):
        lines += ["", printable(f"{what} processes: {', '.join(names)}")] if names else []
    if comparison.figures:
        rows = [(key, _move(*values)) for key, values in comparison.figures.items()]
        lines += ["", *table(("rule", "value"), rows)]
    return "\n".join(lines)


def _memory(comparison: Comparison) -> Iterator[str]:
    memory = comparison.memory
    if not comparison.processes:
        return
    if (totals := memory.totals) is None:
        yield "The memory gained or lost is unknown, as dirty pages were not measured."
    else:
        before, after = totals
        amount = f"{byte_size(abs(after - before))} {'lost' if after > before else 'gained'}"
        yield (
            f"{amount if after != before else 'No memory gained or lost'} over all processes: "
            f"{byte_size(before)} -> {byte_size(after)} dirty"
            f"{''.join(_larger_losses(memory, totals))}"
        )
        yield from _runtime_shares(memory, totals)
    if comparison.new_processes or comparison.gone_processes:
        move = f"{_size(memory.before_bytes)} -> {_size(memory.after_bytes)}"
        yield f"  Processes that both sides have: {move}"
    if comparison.new_processes:
        yield f"  New processes add {_size(memory.new_processes_bytes)}"
    if comparison.gone_processes:
        yield f"  Processes that are gone had {_size(memory.gone_processes_bytes)}"
    old, new = memory.before_pages, memory.after_pages
    if old and new and max(old.processes, new.processes) > 1:
        yield (
            f"  Dirty pages of the boot image in a process that both sides have: "
            f"mean {old.mean:,.1f} -> {new.mean:,.1f}, median {old.median:,} -> {new.median:,}"
        )


def _larger_losses(memory: MemoryChange, totals: tuple[int, int]) -> Iterator[str]:
    """Name the losses outside the headline's total that are larger than its change."""
    change = totals[1] - totals[0]
    for where, (old, new), counted_already, noise in (
        ("in the zygotes", memory.zygotes_bytes, 0, _ZYGOTE_NOISE),
        ("in the processes' own memory", memory.whole_processes_bytes, change, _PROCESS_NOISE),
    ):
        if old and new and (loss := new - old - counted_already) > max(abs(change), old * noise):
            yield f"; {byte_size(loss)} lost {where}"


def _runtime_shares(memory: MemoryChange, totals: tuple[int, int]) -> Iterator[str]:
    if memory.metric != RUNTIME_DIRTY_BYTES:
        return
    line = "  That is the boot image, the zygote's heap and LinearAlloc"
    (before, after), (old, new) = totals, memory.whole_processes_bytes
    if old and new:
        line += f": {before / old:.0%} -> {after / new:.0%} of {_size(old)} -> {_size(new)} private"
    yield line
    old, new = memory.zygotes_bytes
    if old and new:
        yield f"  With the zygotes' own pages: {_size(before + old)} -> {_size(after + new)}"


def _class_moves(comparison: Comparison, limit: int | None) -> Iterator[str]:
    for key, words in _CLASS_MOVES.items() if comparison.classes else ():
        if names := getattr(comparison.classes, key):
            yield from ("", f"{counted(len(names), 'class', 'classes')} {words}:")
            yield from (printable(f"  {name}") for name in capped(names, limit))


def _size(size: int | None) -> str:
    return "an unknown amount" if size is None else byte_size(size)


def _process(process: ProcessComparison, limit: int | None) -> Iterator[str]:
    yield printable(f"{process.name} ({process.abi}, against the {process.against})")
    sides = (process.totals_before, process.totals_after)
    is_led = all(side.get(RUNTIME_DIRTY_PAGES) is not None for side in sides)
    for metric in (*[RUNTIME_DIRTY_PAGES] * is_led, *SHOWN_TOTALS, "false_dirty_pages"):
        before, after = process.totals_before.get(metric), process.totals_after.get(metric)
        yield f"  {metric}: {_move(before, after)}"
    if not process.differences:
        yield "  no class, field or cause differs"
    if pages := process.new_false_dirty_pages:
        yield from ("", f"  {counted(len(pages), 'new false-dirty page')}")
        yield from (printable(f"    {line}") for line in capped(list(map(_page, pages)), limit))
    for section in SECTIONS:
        if rows := [_row(found) for found in process.differences if found.section == section]:
            yield ""
            yield from table(("", "pages", "objects", section), rows, limit=limit, indent="  ")


def _page(page: RecordedPage) -> str:
    place = f"page {page.page} in {page.section} of {page.component}"
    facts = [
        page.written,
        page.suspects and f"suspects {', '.join(page.suspects)}",
        page.caller and f"written in {page.caller}",
    ]
    return ": ".join(filter(None, [place, ", ".join(str(fact) for fact in facts if fact)]))


def _row(difference: Difference) -> list[Cell]:
    before, after = difference.before, difference.after
    moves = [_move(before[metric], after[metric]) for metric in ("touched_pages", "dirty_objects")]
    mark = " (runtime-owned)" if difference.runtime_owned else ""
    if difference.moved_to:
        mark += f" (moved to {SPACE_TITLES[difference.moved_to]})"
    return [_status(difference), *moves, difference.name + mark]


def _status(difference: Difference) -> str:
    """Objects decide the status, which would read as wrong beside pages that went the other way."""
    objects = difference.rise("dirty_objects")
    if objects * difference.rise("touched_pages") >= 0:
        return difference.status
    return "more objects" if objects > 0 else "fewer objects"


def _move(before: Metric, after: Metric) -> str:
    return cell_text(after) if before == after else f"{cell_text(before)} -> {cell_text(after)}"
