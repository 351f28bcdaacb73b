"""The comparison of two builds' images, as text and as JSON."""

import os
from collections.abc import Iterator, Mapping
from pathlib import Path

from pytest_imgdiag.art.contents import ClassChanges, ImageContents, package_of
from pytest_imgdiag.art.header import MAGIC
from pytest_imgdiag.art.loading.image_files import open_image
from pytest_imgdiag.errors import UsageError
from pytest_imgdiag.files import read_start
from pytest_imgdiag.history.folder import load_history
from pytest_imgdiag.stored import Json
from pytest_imgdiag.table import Cell, table
from pytest_imgdiag.text import byte_size, printable
from pytest_imgdiag.trends.images import Build, ImageComparison, Move, compare_images

_ROWS = 6
# One for each field of ``ClassChanges``. The summary and the table leave out the last.
_HEADINGS = ("added", "removed", "no longer initialized", "newly initialized", "undecided")


def is_image(name: str, history: Path | None) -> bool:
    """Whether a side is an image file or a tree. A release wins over a folder of its name."""
    if os.path.isdir(name):
        return history is None or name not in load_history(history).releases
    if os.path.isfile(name) and read_start(name).startswith(MAGIC):
        return True
    # ART's location for an image is no file, since it lacks the folder of the ABI.
    return name.endswith(".art") and (history is None or os.path.isfile(name))


def load_comparison(
    before: str, after: str, history: Path | None, abi: str | None
) -> ImageComparison:
    for name, other in ((before, after), (after, before)):
        if not is_image(name, history) and (history or os.path.exists(name)):
            raise UsageError(
                f"{other} is taken for an image, and {name} is none; give two images or firmware "
                "trees, or two of snapshots, JSON reports and releases"
            )
    old, new = (Build(name, ImageContents(open_image(name, abi=abi))) for name in (before, after))
    return compare_images(old, new)


def image_comparison_json(comparison: ImageComparison) -> Json:
    return {
        "schema": 1,
        "before": _build_json(comparison.before),
        "after": _build_json(comparison.after),
        "totals": _moves_json(comparison.totals),
        "sections": _moves_json(comparison.sections),
        "components": {name: _moves_json(part) for name, part in comparison.components.items()},
        "classes": {kind: len(names) for kind, names in comparison.classes._asdict().items()},
        "packages": {name: each._asdict() for name, each in _packages(comparison.classes).items()},
        "warnings": comparison.warnings,
    }


def render_image_comparison(comparison: ImageComparison, *, detail: bool) -> str:
    limit = None if detail else _ROWS
    sizes = {name: part["bytes"] for name, part in comparison.components.items()}
    packages = _packages(comparison.classes)
    blocks = [
        list(_summary(comparison)),
        _move_table("total", comparison.totals, None) if detail else [],
        _move_table("section, in bytes", comparison.sections, limit),
        _move_table("component, in bytes", sizes, limit),
        _package_table(packages, limit),
        list(_class_lines(packages)) if detail else ["--detail lists every row and class."],
    ]
    return "\n\n".join("\n".join(map(printable, block)) for block in blocks if block)


def _packages(changes: ClassChanges) -> dict[str, ClassChanges]:
    """The most changed first. Undecided classes are no change."""
    packages: dict[str, ClassChanges] = {}
    for kind, names in enumerate(changes):
        for name in names:
            own = packages.setdefault(package_of(name), ClassChanges.empty())
            own[kind].append(name)
    return dict(sorted(packages.items(), key=lambda item: (-_change_count(item[1]), item[0])))


def _change_count(changes: ClassChanges) -> int:
    return sum(map(len, changes)) - len(changes.undecided_classes)


def _build_json(build: Build) -> Json:
    image = build.contents.image
    return {
        "name": build.name,
        "id": image.id,
        "image_version": image.version,
        "abi": image.abi,
        "pointer_size": image.pointer_size,
        "missing": [*image.missing_components, *image.missing_dex_files],
        "unnamed_classes": build.contents.unnamed.total(),
    }


def _moves_json(moves: Mapping[str, Move]) -> Json:
    return {name: move._asdict() for name, move in moves.items()}


def _summary(comparison: ImageComparison) -> Iterator[str]:
    builds = comparison.before, comparison.after
    yield " -> ".join(map(_describe, builds))
    size, classes = comparison.totals["bytes"], comparison.totals["classes"]
    change = size.change or 0
    is_partial = any(build.contents.image.missing_components for build in builds)
    yield (
        f"  size: {byte_size(size.before or 0)} -> {byte_size(size.after or 0)} "
        f"({'+' * (change >= 0)}{byte_size(change)})"
        + (", without the missing components" if is_partial else "")
    )
    counts = [f"{len(n):,} {h}" for h, n in zip(_HEADINGS, comparison.classes, strict=True)]
    yield f"  classes: {classes.before:,} -> {classes.after:,}; {', '.join(counts[:-1])}"
    old, new = (build.contents.unnamed.total() for build in builds)
    if old or new or comparison.classes.undecided_classes:
        yield (
            f"  not compared, as files are missing: {old:,} and {new:,} unnamed classes, and "
            f"{len(comparison.classes.undecided_classes):,} that only one side names"
        )


def _describe(build: Build) -> str:
    image = build.contents.image
    abi = image.abi or f"{8 * image.pointer_size}-bit"
    return f"{build.name} (Android {image.android_release or 'unknown'}, {abi})"


def _move_table(title: str, moves: Mapping[str, Move], limit: int | None) -> list[str]:
    """The largest change first. The short form leaves out what is the same."""
    ranked = sorted(moves.items(), key=lambda item: -abs(item[1].change or 0))
    rows: list[list[Cell]] = [
        [*move, None if move.change is None else f"{move.change:+,}", name]
        for name, move in ranked
        if limit is None or move.change != 0
    ]
    headers = ("before", "after", "change", title)
    return table(headers, rows, align=">>><", limit=limit, indent="  ") if rows else []


def _package_table(packages: Mapping[str, ClassChanges], limit: int | None) -> list[str]:
    rows: list[list[Cell]] = [
        [*map(len, changes[:-1]), name]
        for name, changes in packages.items()
        if _change_count(changes)
    ]
    return table((*_HEADINGS[:-1], "package"), rows, limit=limit, indent="  ") if rows else []


def _class_lines(packages: Mapping[str, ClassChanges]) -> Iterator[str]:
    for package, changes in packages.items():
        yield f"  {package}"
        for heading, names in zip(_HEADINGS, changes, strict=True):
            yield from (f"    {heading}: {name}" for name in names)
