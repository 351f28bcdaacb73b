"""The kinds of reference of JVMTI's FollowReferences."""

from enum import Enum


class Kind(str, Enum):
    """Each equals its name in the output, as ART's own test of FollowReferences spells it."""

    CLASS = "class"
    FIELD = "field"
    ARRAY_ELEMENT = "array-element"
    CLASS_LOADER = "classloader"
    SIGNERS = "signers"
    PROTECTION_DOMAIN = "protection-domain"
    INTERFACE = "interface"
    STATIC_FIELD = "static-field"
    SUPERCLASS = "superclass"
    JNI_GLOBAL = "jni-global"
    SYSTEM_CLASS = "system-class"
    MONITOR = "monitor"
    STACK_LOCAL = "stack-local"
    JNI_LOCAL = "jni-local"
    THREAD = "thread"
    OTHER = "other"

    def __str__(self) -> str:
        return self.value
