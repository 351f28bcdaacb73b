"""The names of classes, fields and causes, however people type them."""

import re

from pytest_imgdiag.dex.descriptors import class_object_key, java_name, represented_class
from pytest_imgdiag.metrics.names import Cause

CAUSE_NAMES = [cause.value for cause in Cause]
_CAUSE_SYNONYMS = {
    "class_initialisation": Cause.CLASS_INIT,
    "class_initialization": Cause.CLASS_INIT,
    "hash": Cause.IDENTITY_HASH,
    "jni": Cause.JNI_BINDING,
}
_DESCRIPTOR = re.compile(r"\[*L[^;]+;|\[+[BCDFIJSZ]")


def class_name(text: str) -> str:
    """``java.util.HashMap`` for ``Ljava/util/HashMap;`` and ``java/util/HashMap``."""
    represented = represented_class(text)
    return _java_name(text) if represented is None else class_object_key(_java_name(represented))


def member_name(text: str) -> str:
    """``a.B.c`` for ``La/B;->c:I``, ``La/B;.c``, ``a.B#c`` and ``a.B.c:int``. Paths likewise."""
    owner = _DESCRIPTOR.match(text)
    if owner is not None:
        text = java_name(owner[0]) + text[owner.end() :]
    return re.sub(r"->|#", ".", text.partition(":")[0]).replace("/", ".")


def cause_name(text: str) -> str:
    """``identity_hash`` for ``Identity-Hash``. What is no cause comes back in the same style."""
    name = re.sub(r"[\s_-]+", "_", text.lower())
    if name in _CAUSE_SYNONYMS:
        return _CAUSE_SYNONYMS[name].value
    return name[:-1] if name.endswith("s") and name[:-1] in CAUSE_NAMES else name


def _java_name(text: str) -> str:
    return java_name(text) if _DESCRIPTOR.fullmatch(text) else text.replace("/", ".")
