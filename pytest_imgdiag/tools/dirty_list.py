"""Makes and checks the dirty-image-objects list of a target, and prints the result."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path

from pytest_imgdiag.art.image import Image
from pytest_imgdiag.art.loading.image_files import open_image
from pytest_imgdiag.art.paths import ImagePaths
from pytest_imgdiag.errors import UsageError
from pytest_imgdiag.metrics.report import Report
from pytest_imgdiag.packing.bins import Bins
from pytest_imgdiag.packing.candidates import Choices, Reason
from pytest_imgdiag.packing.dirty_list import DirtyList, ListedObject
from pytest_imgdiag.packing.entries import upstream_line
from pytest_imgdiag.packing.grammar import Grammar
from pytest_imgdiag.packing.lint import Finding, Lint, lint_list
from pytest_imgdiag.packing.planning import plan_list
from pytest_imgdiag.stored import Json
from pytest_imgdiag.table import table
from pytest_imgdiag.text import byte_size, counted, printable, with_pid
from pytest_imgdiag.workflows.attachment import take_snapshot
from pytest_imgdiag.workflows.targets import TargetOptions

_MAX_PROCESSES = 10
_MAX_ENTRY_WIDTH = 300
_REASONS = {
    Reason.CHANGED: "changed",
    Reason.TRACED: "locked or written back, as a trace saw",
    Reason.FORK: "rewritten by every fork",
    Reason.NAMED: "named with --add",
    Reason.SUSPECT: "suspected of a false-dirty page",
    Reason.KEPT: "kept from the image's own list",
}


def make_list(
    reports: list[Report],
    choices: Choices,
    grammar: Grammar | None,
    base_image: Path | None,
    sysroot: Path | None,
) -> DirtyList:
    """The list for the reports. Of a tree with several images, the base is that of their ABI."""
    base = None
    if base_image is not None:
        abis = [r.images[process.image].abi for r in reports for process in r.processes]
        base = _open_boot_image(base_image, sysroot, max(abis, key=abis.count, default=None))
    return plan_list(reports, choices, grammar, base)


def check_list(
    path: Path, target: TargetOptions, grammar: Grammar | None, base_image: Path | None
) -> Lint:
    """Lint a list against the base image, the target's image or none, in that order."""
    image = None
    if base_image is None and target.is_given:
        image = take_snapshot(target).processes[0].boot_image.image
    elif image_path := base_image or target.image:
        image = _open_boot_image(image_path, target.sysroot)
    return lint_list(path, Bins(ImagePaths(image)) if image else None, grammar)


def _open_boot_image(path: Path, sysroot: Path | None, abi: str | None = None) -> Image:
    image = open_image(path, sysroot, abi)
    if image.boot is not None:
        raise UsageError(f"{path} is an app image; a list applies to a boot image")
    return image


def list_text(dirty_list: DirtyList, output: str | None, art_output: str | None = None) -> str:
    entries = counted(len(dirty_list.entries), "entry", "entries")
    size = byte_size(sum(entry.item.size for entry in dirty_list.entries))
    what = f"{entries} ({size} of objects, grammar: {dirty_list.grammar.value})"
    if art_output:
        of_art = sum(entry.is_of_art_module for entry in dirty_list.entries)
        output, what = f"{output} and {art_output}", f"{what}, {of_art:,} of them the ART module's"
    lines = [f"Wrote {printable(output)}: {what}" if output else f"{what}; give -o to write them"]
    reasons = Counter(entry.item.reason for entry in dirty_list.entries)
    lines += [f"{reasons[why]:7,}  {words}" for why, words in _REASONS.items() if reasons[why]]
    if dirty_list.omissions:
        obstacles = Counter(omission.obstacle for omission in dirty_list.omissions)
        lines += ["Cannot be listed:", *(f"{n:7,}  {why}" for why, n in obstacles.most_common())]
    rows = [
        (each.process.name, str(each.process.pid), each.dirty_pages, each.expected_pages)
        for each in sorted(dirty_list.outlooks, key=lambda each: -(each.dirty_pages or 0))
    ]
    lines += ["", *table(("process", "pid", "dirty pages", "expected"), rows, limit=_MAX_PROCESSES)]
    if count := dirty_list.earlier_runs:
        lines.append(f"With the writes of {counted(count, 'run')} on earlier builds of the image")
    if prediction := dirty_list.prediction:
        lines += [
            "",
            f"Dirty pages: {dirty_list.dirty_pages:,} now, "
            f"{prediction.low:,} to {prediction.high:,} predicted after a rebuild",
        ]
    return "\n".join(lines)


def list_json(dirty_list: DirtyList, output: str | None, art_output: str | None = None) -> Json:
    prediction = dirty_list.prediction
    return {
        "schema": 1,
        "file": output,
        "art_file": art_output,
        "grammar": dirty_list.grammar.value,
        "dirty_pages": dirty_list.dirty_pages,
        "predicted_dirty_pages": prediction and {"low": prediction.low, "high": prediction.high},
        "confidence": prediction and prediction.confidence,
        "earlier_runs": dirty_list.earlier_runs,
        "processes": [
            {
                "pid": outlook.process.pid,
                "name": outlook.process.name,
                "dirty_pages": outlook.dirty_pages,
                "expected_dirty_pages": outlook.expected_pages,
            }
            for outlook in dirty_list.outlooks
        ],
        "entries": [
            {"line": entry.line, "sort_key": entry.sort_key, **_item(entry.item)}
            for entry in dirty_list.entries
        ],
        "omitted": [
            {**_item(omission.item), "obstacle": omission.obstacle}
            for omission in dirty_list.omissions
        ],
        "warnings": dirty_list.warnings,
    }


def upstream_text(reports: Sequence[Report], grammar: Grammar | None) -> str:
    """A line for each dirty object of each process. Upstream's scripts skip the comments."""
    lines = []
    for report in reports:
        for process in report.processes:
            catalog = report.images[process.image].require_catalog()
            label = with_pid(process.name, process.pid)
            lines.append(f"# {label}".replace("dirty_obj:", "dirty_obj"))
            lines += [
                upstream_line(catalog.paths, catalog.image.begin + dirty.image_offset, grammar)
                for dirty in process.objects
            ]
    return "\n".join(map(printable, lines))


def lint_text(lint: Lint) -> str:
    lines = [line for finding in lint.problems for line in _finding(lint, finding, finding.kind)]
    lines += [line for finding in lint.notes for line in _finding(lint, finding, "note")]
    against = f"checked against {lint.image}" if lint.image else "form only, as no image was given"
    unchecked = f"{len(lint.unchecked):,} unchecked, " if lint.unchecked else ""
    lines.append(
        f"{lint.path}: {counted(lint.entries, 'entry', 'entries')}, {unchecked}"
        f"{counted(len(lint.problems), 'problem')} (grammar: {lint.grammar.value}; {against})"
    )
    return "\n".join(map(printable, lines))


def lint_json(lint: Lint) -> Json:
    return {
        "schema": 1,
        "file": lint.path,
        "grammar": lint.grammar.value,
        "image": lint.image,
        "entries": lint.entries,
        "problems": list(map(asdict, lint.problems)),
        "notes": list(map(asdict, lint.notes)),
        "unchecked": list(map(asdict, lint.unchecked)),
    }


def _finding(lint: Lint, finding: Finding, label: str) -> list[str]:
    return [
        f"{lint.path}:{finding.line}: {label}: {finding.message[:_MAX_ENTRY_WIDTH]}",
        f"    {finding.entry[:_MAX_ENTRY_WIDTH]}",
    ]


def _item(item: ListedObject) -> Json:
    return {
        "class": item.class_name,
        "path": item.path,
        "component": item.component,
        "size": item.size,
        "reason": item.reason.value,
        "processes": item.processes,
    }
