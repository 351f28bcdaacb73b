"""How dex2oat and upstream's imgdiag spell an object. Addresses are those of the image files."""

from pytest_imgdiag.art.image import Image
from pytest_imgdiag.dex.descriptors import descriptor
from pytest_imgdiag.heap.image_paths import ImagePaths, Step
from pytest_imgdiag.packing.grammar import Grammar, grammar_of

OFFSET_PREFIX = "dirty_obj:"
CLASS, INSTANCE = "class", "instance"
_NO_PATH = "<no path from class>"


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
    root = steps[0].holder if steps else address
    while element := image.classes.element_class(root):
        root = element
    location = image.classes.dex_location(root) or "primitive"
    return f"{OFFSET_PREFIX} {location} {path_entry(image, address, steps)}"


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
