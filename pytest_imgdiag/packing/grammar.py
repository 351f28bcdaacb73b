"""The four kinds of list that ``dex2oat --dirty-image-objects`` has read."""

from enum import Enum

from pytest_imgdiag.art.image import Image


class Grammar(str, Enum):
    """How an entry names an object."""

    # java.lang.Thread
    NAMES = "names"
    # Ljava/lang/Thread;
    DESCRIPTORS = "descriptors"
    # dirty_obj: 202536 class 1923480625 7, beside descriptors
    OFFSETS = "offsets"
    # Ljava/lang/ThreadGroup;.mainThreadGroup:Ljava/lang/ThreadGroup; 7
    PATHS = "paths"

    @property
    def has_sort_keys(self) -> bool:
        """Tell whether this grammar can order objects. The others can name only classes."""
        return self in (Grammar.OFFSETS, Grammar.PATHS)


# The first image version that each is certain for, with the ART commit that brought it.
_FIRST_VERSIONS = (
    (109, Grammar.PATHS),  # 6e562431940, which kept version 108: 14 QPR2 cannot be told from 14
    (108, Grammar.OFFSETS),  # b124cbfa633
    (96, Grammar.DESCRIPTORS),  # 001bb57849d
    (45, Grammar.NAMES),  # c23b0c0409a
)


def grammar_of(image: Image) -> Grammar | None:
    """What the dex2oat that wrote an image reads. Before Android 8.1 it takes no list."""
    version = int(image.version)
    return next((grammar for first, grammar in _FIRST_VERSIONS if version >= first), None)
