"""The classes that have moved between the boot image and the zygote's heap, or left the zygote."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from pytest_imgdiag.history.class_places import class_places
from pytest_imgdiag.history.runs import Run


@dataclass
class ClassMoves:
    """Sorted names. Dirty pages move with their class, so no such change is a gain by itself."""

    moved_to_zygote_heap: list[str] = field(default_factory=list)
    moved_to_boot_image: list[str] = field(default_factory=list)
    # The zygote does not load these either.
    left_boot_image: list[str] = field(default_factory=list)
    # The zygote had initialised these, and no longer does.
    left_preload_list: list[str] = field(default_factory=list)


def class_moves(before: Sequence[Run], after: Sequence[Run]) -> ClassMoves | None:
    """Compare the newest runs of each ABI. Return ``None`` if no ABI has both sides' classes."""
    then, now = ({run.abi: run.classes for run in runs if run.classes} for runs in (before, after))
    if not (abis := then.keys() & now.keys()):
        return None
    moves = ClassMoves()
    for abi in abis:
        places = class_places(now[abi])
        for name, old in class_places(then[abi]).items():
            new = places.get(name)
            if old.is_in_image and not (new and new.is_in_image):
                (moves.moved_to_zygote_heap if new else moves.left_boot_image).append(name)
            elif new and new.is_in_image and not old.is_in_image:
                moves.moved_to_boot_image.append(name)
            if old.is_initialized and not (new and new.is_initialized):
                moves.left_preload_list.append(name)
    return ClassMoves(*(sorted(set(names)) for names in vars(moves).values()))
