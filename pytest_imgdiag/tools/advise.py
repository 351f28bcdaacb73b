"""Completes a target's advice with what packing is worth, and prints it."""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from pytest_imgdiag.advice.actions import BY_LINE, Action, ActionKind, Advice
from pytest_imgdiag.advice.worth import advise, ranked_actions
from pytest_imgdiag.errors import BadFileError, UsageError
from pytest_imgdiag.files import read_file
from pytest_imgdiag.metrics.candidates import by_method, candidates_for
from pytest_imgdiag.metrics.device_wide import holder_json
from pytest_imgdiag.metrics.findings import NO_HOLDER
from pytest_imgdiag.metrics.report import Report
from pytest_imgdiag.packing.candidates import Choices
from pytest_imgdiag.reports.action_table import action_ranking, describe_action
from pytest_imgdiag.reports.wording import describe_all_problems
from pytest_imgdiag.stored import Json
from pytest_imgdiag.table import table
from pytest_imgdiag.text import byte_size, capped, counted, printable, saved_lines
from pytest_imgdiag.tools.dirty_list import make_list

MAX_DENYLIST_BYTES = 1 << 20
_ROWS, _NAMES = 10, 3
_CLASS_NAME = re.compile(r"[\w$][\w$-]*(?:\.[\w$-]+)*")
_FILES = {ActionKind.PRELOAD: "preloaded-classes", ActionKind.COMPILE: "the boot image profile"}


def advice_for(reports: Sequence[Report], denylist: Path | None) -> Advice:
    advice = advise(reports, _read_denylist(denylist) if denylist else ())
    # Each process that is searched costs its jars and APKs.
    for action in advice.of_kind(ActionKind.CHANGE_CODE)[:_ROWS]:
        if (process := action.first_process) and action.holder and not action.callers:
            writes = process.writes_of_holder(action.holder)
            found = candidates_for(process, *writes)
            action.candidates = by_method(c for c in found if not c.method.endswith(".<clinit>"))
    advice.warnings[:0] = describe_all_problems(reports)
    return advice


def add_packing(
    advice: Advice, reports: list[Report], base_image: Path | None, sysroot: Path | None
) -> None:
    try:
        dirty_list = make_list(reports, Choices(), None, base_image, sysroot)
    except UsageError as error:
        if base_image is not None:
            raise
        advice.warnings.append(f"packing is not judged, since `imgdiag dirty-list` says: {error}")
        return
    if dirty_list.prediction is None:
        advice.warnings.append("packing is not judged, as the dirty pages were not measured")
        return
    advice.is_packing_judged = True
    page_sizes = {p: report.target.page_size for report in reports for p in report.processes}
    gains = [
        ((each.dirty_pages or 0) - (each.expected_pages or 0)) * page_sizes[each.process]
        for each in dirty_list.outlooks
    ]
    if (size := sum(gains)) > 0:
        lines = {entry.line for entry in dirty_list.entries}
        packing = Action(ActionKind.PACK, None, size, size, lines=lines)
        packing.processes = sum(gain > 0 for gain in gains)
        advice.actions = ranked_actions([packing, *advice.actions])


def _read_denylist(path: Path) -> set[str]:
    names = set()
    content = read_file(path, limit=MAX_DENYLIST_BYTES)
    for number, line in enumerate(saved_lines(content, "replace"), 1):
        name = line.partition("#")[0].strip()
        if name and not _CLASS_NAME.fullmatch(name):
            raise BadFileError(
                f"{path}:{number}: give one class a line, such as a.b.Outer$Inner, "
                "with no quotes or other marks"
            )
        names.add(name)
    return names - {""}


def advice_text(advice: Advice, *, detail: bool) -> str:
    return "\n\n".join("\n".join(map(printable, block)) for block in _blocks(advice, detail))


def _blocks(advice: Advice, detail: bool) -> Iterator[list[str]]:
    cap = None if detail else _ROWS
    yield _summary(advice)
    if preloads := advice.of_kind(ActionKind.PRELOAD):
        yield _late_classes(advice, preloads)
    ranking = action_ranking(action for action in advice.actions if detail or action.worth_bytes)
    if ranking.rows:
        yield table(*ranking, align=ranking.align, limit=cap, indent="  ")
    for kind, file in _FILES.items():
        if lines := advice.lines(kind):
            yield [f"Add to {file}:", *(f"  {line}" for line in capped(lines, cap))]
    if advice.not_preloaded:
        lines = [f"{name} {obstacle}" for name, obstacle in advice.not_preloaded.items()]
        yield ["Do not preload:", *(f"  {line}" for line in capped(lines, cap))]
    if advice.not_compiled:
        lines = [f"{counted(len(n), 'method')}: {why}" for why, n in advice.not_compiled.items()]
        yield ["The profile cannot help:", *(f"  {line}" for line in capped(lines, cap))]
    if advice.unexplained_pages:
        pages = counted(advice.unexplained_pages, "false-dirty page")
        yield [f"No writer is known for {pages}; `imgdiag trace` finds writers."]


def _late_classes(advice: Advice, preloads: list[Action]) -> list[str]:
    """Name the classes that processes initialise after the fork.

    Their figure can be 0 although preloading pays, so they are named whatever it is.
    """
    by_use = sorted(preloads, key=lambda action: (-action.worth_bytes, -action.processes))
    names = capped([name for action in by_use for name in action.lines], _NAMES)
    classes = counted(len(preloads), "class is", "classes are")
    size = byte_size(advice.initialized_bytes)
    return [
        f"{classes} not preloaded, but initialised after the fork, on {size} of dirty pages:",
        *(f"  {name}" for name in names),
        "The figures count only the pages that nothing else dirties. Preloading also saves each",
        "process what the initialisers allocate, and what they write elsewhere.",
    ]


def _summary(advice: Advice) -> list[str]:
    gains = {
        "by preloading and compiling": advice.saved_bytes(*BY_LINE),
        "more by changing code": advice.saved_bytes(ActionKind.CHANGE_CODE),
        "by packing instead, which overlaps with those": advice.saved_bytes(ActionKind.PACK),
    }
    if retained := sum(action.retained_bytes for action in advice.actions):
        gains["of objects as well, resident or not, that only those writes keep alive"] = retained
    processes = counted(advice.processes, "process", "processes")
    size = "at least " * advice.is_lower_bound + byte_size(advice.runtime_dirty_bytes)
    start = f"Of {size} dirty in {processes},"
    if not any(gains.values()):
        return [f"{start} no action is known to give any back."]
    lines = [f"{'not judged' if n is None else byte_size(n):>12} {how}" for how, n in gains.items()]
    return [f"{start} this can come back:", *lines]


def advice_json(advice: Advice) -> Json:
    return {
        "schema": 1,
        "processes": advice.processes,
        "dirty_bytes": advice.dirty_bytes,
        "runtime_dirty_bytes": advice.runtime_dirty_bytes,
        "saved_bytes": {kind.value: advice.saved_bytes(kind) for kind in ActionKind},
        "actions": list(map(_action, advice.actions)),
        "preloaded_classes": advice.lines(ActionKind.PRELOAD),
        "profile": advice.lines(ActionKind.COMPILE),
        "not_preloaded": advice.not_preloaded,
        "initialized_bytes": advice.initialized_bytes,
        "not_compiled": advice.not_compiled,
        "unexplained_pages": advice.unexplained_pages,
        "warnings": advice.warnings,
    }


def _action(action: Action) -> Json:
    return {
        "kind": action.kind.value,
        "description": describe_action(action),
        "holder": action.holder and action.holder.name,
        **holder_json(action.holder or NO_HOLDER),
        "saved_bytes": round(action.saved_bytes),
        "sole_bytes": action.sole_bytes,
        "retained_bytes": action.retained_bytes,
        "zygote_heap_bytes": action.zygote_heap_bytes,
        "processes": action.processes,
        "causes": sorted(action.causes),
        "callers": dict(action.callers.most_common()),
        "candidates": action.candidates,
        "lines": sorted(action.lines),
    }
