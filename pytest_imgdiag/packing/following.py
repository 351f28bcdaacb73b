"""Follows one step of a path entry as dex2oat's MatchDirtyObjectPaths does."""

from pytest_imgdiag.art.image import Image
from pytest_imgdiag.art.objects import ARRAY_DATA, ARRAY_LENGTH, REFERENCE_SIZE
from pytest_imgdiag.packing.spelling import class_descriptor

_MAX_INDEX_DIGITS = 10


class DeadEndError(Exception):
    """A step that leads nowhere. The message says why."""


def follow(image: Image, holder: int, name: str, step_type: str) -> int:
    """The object that ``name:step_type`` leads to from the one at ``holder``."""
    is_index = name.isascii() and name.isdigit()
    return (_element if is_index else _field)(image, holder, name, step_type)


def _element(image: Image, array: int, index: str, actual_type: str) -> int:
    word = image.memory.word
    array_class = image.classes.name(word(array))
    if not class_descriptor(image, word(array)).startswith(("[L", "[[")):
        raise DeadEndError(f"{array_class} is not an array of objects")
    length = word(array + ARRAY_LENGTH)
    if len(index.lstrip("0")) > _MAX_INDEX_DIGITS or int(index.lstrip("0") or 0) >= length:
        raise DeadEndError(f"element {index} is past the end of {array_class} of length {length}")
    element = word(array + ARRAY_DATA + REFERENCE_SIZE * int(index.lstrip("0") or 0))
    if not element:
        raise DeadEndError(f"element {index} is null in the image")
    if image.objects.row_at(element) >= 0:
        found_type = class_descriptor(image, word(element))
        if found_type != actual_type:
            raise DeadEndError(f"element {index} is of class {found_type}, not {actual_type}")
    return element


def _field(image: Image, holder: int, name: str, declared_type: str) -> int:
    word, classes = image.memory.word, image.classes
    is_class = word(holder) == image.size_rules.java_lang_class
    statics = classes.static_fields(holder) if is_class else []
    fields = [f for f in (*classes.instance_fields(word(holder)), *statics) if f.name == name]
    if not fields:
        raise DeadEndError(f"{classes.name(holder if is_class else word(holder))} has no {name}")
    typed = [field for field in fields if field.type == declared_type]
    if not typed:
        raise DeadEndError(f"{name} is declared as {fields[-1].type}, not {declared_type}")
    if not typed[0].is_reference:
        raise DeadEndError(f"{name} is not a reference")
    targets = [word(holder + field.offset) for field in typed]
    # Of fields that hide each other, dex2oat takes the last that leads elsewhere.
    for target in reversed(targets):
        if target not in (0, holder):
            return target
    raise DeadEndError(
        f"{name} is {'its own holder' if holder in targets else 'null'} in the image"
    )
