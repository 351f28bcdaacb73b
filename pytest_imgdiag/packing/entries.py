"""How a list spells an object, and how dex2oat follows that entry to the object again.

Addresses are those of the image files.
"""

from pytest_imgdiag.art.image import Image
from pytest_imgdiag.art.objects import ARRAY_DATA, ARRAY_LENGTH, REFERENCE_SIZE
from pytest_imgdiag.art.paths import ImagePaths, Step
from pytest_imgdiag.dex.descriptors import descriptor
from pytest_imgdiag.metrics.catalog import is_placeholder
from pytest_imgdiag.packing.bins import Bins
from pytest_imgdiag.packing.grammar import Grammar, grammar_of

OFFSET_PREFIX = "dirty_obj:"
CLASS, INSTANCE = "class", "instance"
_NO_PATH = "<no path from class>"
# Android 14 QPR3. ART commit fea46116c6a put the location before the path, for Android 15.
_LAST_VERSION_WITHOUT_DEX_LOCATION = 109
_ART_MODULE, _PRIMITIVE = "/apex/com.android.art/", "primitive"
_MAX_INDEX_DIGITS = 10
_UNNAMED = "a dex file that its name needs is missing; give --sysroot"
_UNREACHED = "no class leads to it"
_HIDDEN = "its path goes through a hidden field, which dex2oat cannot follow"


def upstream_line(paths: ImagePaths, address: int, grammar: Grammar | None = None) -> str:
    """The ``dirty_obj:`` line for an object, as the scripts of the image's release read it.

    An offset counts from the start of the boot image, as dex2oat wants it. Upstream's own counts
    from the object's component, which voids the list that its script makes.
    """
    image = paths.image
    if (grammar or grammar_of(image)) is Grammar.OFFSETS:
        return offset_entry(image, address)
    steps = paths.steps(address)
    if steps is None:
        return f"{OFFSET_PREFIX} {_NO_PATH}"
    if int(image.version) <= _LAST_VERSION_WITHOUT_DEX_LOCATION:
        return f"{OFFSET_PREFIX} {path_entry(image, address, steps)}"
    location = _root_location(image, address, steps)
    return f"{OFFSET_PREFIX} {location} {path_entry(image, address, steps)}"


def is_of_art_module(paths: ImagePaths, address: int) -> bool:
    """Whether AOSP keeps the object's line in the ART module's list, and not the framework's."""
    steps = paths.steps(address) or []
    return _root_location(paths.image, address, steps).startswith((_ART_MODULE, _PRIMITIVE))


def _root_location(image: Image, address: int, steps: list[Step]) -> str:
    """The jar of the class that a path starts at."""
    root = steps[0].holder if steps else kind_and_class(image, address)[1]
    while element := image.classes.element_class(root):
        root = element
    return image.classes.dex_location(root) or _PRIMITIVE


def offset_entry(image: Image, address: int) -> str:
    """``dirty_obj: 202536 class 1923480625``, without the sort key."""
    kind, klass = kind_and_class(image, address)
    checksum = descriptor_hash(class_descriptor(image, klass))
    return f"{OFFSET_PREFIX} {address - image.begin} {kind} {checksum}"


def path_entry(image: Image, address: int, steps: list[Step]) -> str:
    """``La/B;.TABLE:[La/C;.3:La/C;``, without the sort key."""
    root = class_descriptor(image, steps[0].holder if steps else address)
    return ".".join([root, *(":".join(step_parts(image, step)) for step in steps)])


def step_parts(image: Image, step: Step) -> tuple[str, str]:
    """A field's name and declared type, or an element's index and actual class."""
    if step.field.element is None:
        return step.field.name, step.field.type
    return str(step.field.element), class_descriptor(image, image.memory.word(step.target))


def kind_and_class(image: Image, address: int) -> tuple[str, int]:
    """``class`` and the object itself for a Class object, else ``instance`` and its class."""
    klass = image.memory.word(address)
    return (CLASS, address) if klass == image.size_rules.java_lang_class else (INSTANCE, klass)


def class_descriptor(image: Image, klass: int) -> str:
    return descriptor(image.classes.name(klass))


def descriptor_hash(text: str) -> int:
    """ART's ComputeModifiedUtf8Hash."""
    units = memoryview(text.encode("utf-16", "surrogatepass")).cast("H")[1:]
    checksum = 0
    # Modified UTF-8 encodes the two halves of a surrogate pair apart.
    for byte in b"".join(chr(unit).encode("utf-8", "surrogatepass") for unit in units):
        checksum = (checksum * 31 + byte) % 2**32
    return checksum


class DeadEndError(Exception):
    """A step that leads nowhere. The message says why, with a ``{}`` for each name."""

    def __init__(self, message: str, *names: str) -> None:
        super().__init__(message.format(*names))
        self.names = names


def follow(image: Image, holder: int, name: str, step_type: str) -> int:
    """The object that ``name:step_type`` leads to from the one at ``holder``."""
    is_index = name.isascii() and name.isdigit()
    return (_element if is_index else _field)(image, holder, name, step_type)


def _element(image: Image, array: int, index: str, actual_type: str) -> int:
    word = image.memory.word
    name = image.classes.name(word(array))
    if not class_descriptor(image, word(array)).startswith(("[L", "[[")):
        raise DeadEndError("{} is not an array of objects", name)
    length = word(array + ARRAY_LENGTH)
    digits = index.lstrip("0") or "0"
    if len(digits) > _MAX_INDEX_DIGITS or int(digits) >= length:
        raise DeadEndError(f"element {index} is past the end of {{}} of length {length}", name)
    element = word(array + ARRAY_DATA + REFERENCE_SIZE * int(digits))
    if not element:
        raise DeadEndError(f"element {index} is null in the image")
    if image.objects.row_at(element) >= 0:
        found_type = class_descriptor(image, word(element))
        if found_type != actual_type:
            raise DeadEndError("element {} is of class {}, not {}", index, found_type, actual_type)
    return element


def _field(image: Image, holder: int, name: str, declared_type: str) -> int:
    word, classes = image.memory.word, image.classes
    is_class = word(holder) == image.size_rules.java_lang_class
    statics = classes.static_fields(holder) if is_class else []
    fields = [f for f in (*classes.instance_fields(word(holder)), *statics) if f.name == name]
    if not fields:
        raise DeadEndError("{} has no {}", classes.name(holder if is_class else word(holder)), name)
    typed = [field for field in fields if field.type == declared_type]
    if not typed:
        raise DeadEndError("{} is declared as {}, not {}", name, fields[-1].type, declared_type)
    if not typed[0].is_reference:
        raise DeadEndError("{} is not a reference", name)
    targets = [word(holder + field.offset) for field in typed]
    # Of fields that hide each other, dex2oat takes the last that leads elsewhere.
    for target in reversed(targets):
        if target not in (0, holder):
            return target
    value = "its own holder" if holder in targets else "null"
    raise DeadEndError("{} is {} in the image", name, value)


class UnspellableError(Exception):
    """No line would move this object. The message says why."""


class Speller:
    """Writes the lines of one grammar for the objects of one image."""

    def __init__(self, bins: Bins, grammar: Grammar) -> None:
        self.bins = bins
        self.grammar = grammar
        self._image = bins.image

    def takes_sort_key(self, row: int) -> bool:
        """Offsets apply to the primary image only. An extension's classes get descriptors."""
        return self.grammar.has_sort_keys and bool(self.bins.is_primary[row])

    def spell(self, row: int) -> str:
        """An object's line, without its sort key."""
        if obstacle := self.bins.obstacle(row, self.grammar):
            raise UnspellableError(obstacle)
        address = int(self._image.objects.addresses[row])
        if self.grammar is Grammar.PATHS:
            return self._path(address)
        if is_placeholder(self._image.classes.name(kind_and_class(self._image, address)[1])):
            raise UnspellableError(_UNNAMED)
        if self.grammar is Grammar.NAMES:
            return self._image.classes.name(address)
        # A descriptor for a class of the primary image would shift the offsets of all others.
        if self.takes_sort_key(row):
            return offset_entry(self._image, address)
        return class_descriptor(self._image, address)

    def _path(self, address: int) -> str:
        steps = self.bins.primary_paths.steps(address)
        if steps is None:
            raise UnspellableError(_UNREACHED)
        text = path_entry(self._image, address, steps)
        if is_placeholder(text) or any(
            is_placeholder(step.field.declaring_class) for step in steps
        ):
            raise UnspellableError(_UNNAMED)
        if not all(map(self._is_followed, steps)):
            raise UnspellableError(_HIDDEN)
        return text

    def _is_followed(self, step: Step) -> bool:
        try:
            return follow(self._image, step.holder, *step_parts(self._image, step)) == step.target
        except DeadEndError:
            return False
