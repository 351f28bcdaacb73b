"""Type descriptors (``[Ljava/lang/String;``) and Java names (``java.lang.String[]``)."""

_PRIMITIVE_NAMES = {
    "B": "byte",
    "C": "char",
    "D": "double",
    "F": "float",
    "I": "int",
    "J": "long",
    "S": "short",
    "V": "void",
    "Z": "boolean",
}
_PRIMITIVE_DESCRIPTORS = {name: letter for letter, name in _PRIMITIVE_NAMES.items()}


def java_name(descriptor: str) -> str:
    """Return ``java.util.HashMap$Node[]`` for ``[Ljava/util/HashMap$Node;``."""
    element = descriptor.lstrip("[")
    if element.startswith("L") and element.endswith(";"):
        name = element[1:-1].replace("/", ".")
    else:
        name = _PRIMITIVE_NAMES.get(element, element)
    return name + "[]" * (len(descriptor) - len(element))


def descriptor(java_name: str) -> str:
    """Return ``[Ljava/util/HashMap$Node;`` for ``java.util.HashMap$Node[]``."""
    element = java_name.rstrip("[]")
    dimensions = (len(java_name) - len(element)) // 2
    return "[" * dimensions + _PRIMITIVE_DESCRIPTORS.get(element, f"L{element.replace('.', '/')};")
