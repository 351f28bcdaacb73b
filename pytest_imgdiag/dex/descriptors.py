"""Type descriptors (``[Ljava/lang/String;``) and Java names (``java.lang.String[]``)."""

JAVA_LANG_CLASS, JAVA_LANG_STRING = "java.lang.Class", "java.lang.String"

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


def class_object_key(class_name: str) -> str:
    """``java.lang.Class<X>``, which names the Class object of X alone."""
    return f"{JAVA_LANG_CLASS}<{class_name}>"


def represented_class(key: str) -> str | None:
    """X for ``java.lang.Class<X>``, else ``None``."""
    prefix = f"{JAVA_LANG_CLASS}<"
    return key[len(prefix) : -1] if key.startswith(prefix) and key.endswith(">") else None
