"""What changed between the boot images of two builds, with no process."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

from pytest_imgdiag.art.contents import COUNTS, ClassChanges, ImageContents, class_changes
from pytest_imgdiag.errors import MeasurementError
from pytest_imgdiag.text import counted


class Move(NamedTuple):
    """A figure in two builds. It is ``None`` where a missing component leaves it unknown."""

    before: int | None
    after: int | None

    @property
    def change(self) -> int | None:
        return None if self.before is None or self.after is None else self.after - self.before


class Build(NamedTuple):
    name: str
    contents: ImageContents


@dataclass
class ImageComparison:
    before: Build
    after: Build
    # Totals and sections leave out the components that are unknown on one side.
    totals: dict[str, Move]
    sections: dict[str, Move]
    components: dict[str, dict[str, Move]]
    classes: ClassChanges
    warnings: list[str]


def compare_images(before: Build, after: Build) -> ImageComparison:
    old, new = before.contents, after.contents
    if (old.image.boot is None) != (new.image.boot is None):
        raise MeasurementError(
            f"one of {before.name} and {after.name} is an app image and the other a boot image"
        )
    components = {
        name: {count: Move(_count(old, name, count), _count(new, name, count)) for count in COUNTS}
        for name in {**old.components, **new.components}
    }
    known = [name for name, moves in components.items() if moves["bytes"].change is not None]
    result = ImageComparison(
        before,
        after,
        _moves(_totals(old, known), _totals(new, known)),
        _moves(old.sections(known), new.sections(known)),
        components,
        class_changes(old, new),
        [f"{name}: {text}" for name, side in (before, after) for text in side.image.warnings],
    )
    result.warnings += _doubts(result, [name for name in components if name not in known])
    return result


def _count(contents: ImageContents, component: str, count: str) -> int | None:
    if component in contents.components:
        return contents.components[component][count]
    return None if contents.image.missing_components else 0


def _totals(contents: ImageContents, components: list[str]) -> dict[str, int]:
    parts = [part for name, part in contents.components.items() if name in components]
    return {count: sum(part[count] for part in parts) for count in COUNTS}


def _moves(old: Mapping[str, int], new: Mapping[str, int]) -> dict[str, Move]:
    return {name: Move(old.get(name, 0), new.get(name, 0)) for name in {**old, **new}}


def _doubts(result: ImageComparison, unknown: list[str]) -> list[str]:
    old, new = result.before.contents, result.after.contents
    doubts = []
    if old.image.pointer_size != new.image.pointer_size:
        doubts.append("one image is 32-bit and the other 64-bit, which alone changes the sizes")
    if unknown:
        doubts.append(f"the totals and sections leave out {', '.join(unknown)}")
    if old.unnamed or new.unnamed:
        doubts.append(
            f"{counted(old.unnamed.total(), 'class', 'classes')} of {result.before.name} and "
            f"{new.unnamed.total():,} of {result.after.name} have no name, so they are counted but "
            "not matched; a class that moved to or from a missing jar shows as removed or added"
        )
    return doubts
