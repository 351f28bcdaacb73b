"""Guesses which objects dirtied a page on which no byte differs."""

from functools import cached_property

import numpy as np

from pytest_imgdiag.art.classes import MAX_HIERARCHY_DEPTH
from pytest_imgdiag.art.paths import ImagePaths
from pytest_imgdiag.art.records import (
    ACC_FINAL,
    ACC_STATIC,
    ACC_SYNCHRONIZED,
    ACC_VOLATILE,
    ACCESS_FLAGS,
    FIELD_FLAGS,
)
from pytest_imgdiag.columns import Flags, Ints, distinct, rows_of
from pytest_imgdiag.dex.descriptors import JAVA_LANG_CLASS
from pytest_imgdiag.metrics.findings import Suspect
from pytest_imgdiag.metrics.runtime_owned import RuntimeOwned

MAX_SUSPECTS = 3

# A child writes to these as it restarts ART's daemons, often the bytes that are there already.
REWRITTEN_AT_FORK = (
    "dalvik.system.ZygoteHooks",
    "java.lang.Daemons",
    "java.lang.Daemons.POST_ZYGOTE_START_LATCH.sync",
    "java.lang.Daemons$FinalizerDaemon.INSTANCE",
    "java.lang.Daemons$FinalizerDaemon.INSTANCE.progressCounter",
    "java.lang.Daemons$FinalizerWatchdogDaemon.INSTANCE",
    "java.lang.Daemons$HeapTaskDaemon.INSTANCE",
    "java.lang.Daemons$ReferenceQueueDaemon.INSTANCE",
    "java.lang.Thread",
    "java.lang.ThreadGroup.systemThreadGroup",
)

# Likeliest first. ``_ranks`` tests for them in this order.
_REASONS = (
    "ART's daemons lock or rewrite it",
    "a plain Object, which serves as a lock",
    "its class has static synchronized methods",
    "it has synchronized methods",
    "it has volatile fields",
    "its class has static fields that are not final",
    "it has fields that are not final",
    "an array, whose elements can be rewritten",
    "any object can be locked",
)


class SuspectFinder:
    def __init__(self, paths: ImagePaths, runtime_owned: RuntimeOwned) -> None:
        self._image = paths.image
        self._paths = paths
        self._runtime_owned = runtime_owned
        self._found: dict[tuple[int, int, int], list[Suspect]] = {}

    def among(self, rows: slice, delta: int) -> list[Suspect]:
        """The likeliest of these objects, for a process that has the image ``delta`` higher."""
        key = (rows.start, rows.stop, delta)
        if key not in self._found:
            # Of equally likely objects, a larger one has more to rewrite.
            order = np.lexsort((-self._image.objects.sizes[rows], self._ranks[rows]))
            best = (rows.start + order[:MAX_SUSPECTS]).tolist()
            self._found[key] = [self._suspect(row, delta) for row in best]
        return self._found[key]

    def _suspect(self, row: int, delta: int) -> Suspect:
        image = self._image
        address = int(image.objects.addresses[row])
        class_name = image.classes.name(int(image.objects.classes[row]))
        return Suspect(
            class_name,
            address + delta,
            address - image.begin,
            int(image.objects.sizes[row]),
            self._paths.path(address),
            _REASONS[self._ranks[row]],
            image.classes.name(address) if class_name == JAVA_LANG_CLASS else None,
        )

    @cached_property
    def _ranks(self) -> Ints:
        image, objects, words = self._image, self._image.objects, self._image.memory.words
        method_flags = words(image.methods + image.method_layout[ACCESS_FLAGS])
        synchronized = method_flags & ACC_SYNCHRONIZED != 0
        static_method = method_flags & ACC_STATIC != 0
        field_flags = words(image.fields + FIELD_FLAGS)
        static_field, mutable = field_flags & ACC_STATIC != 0, field_flags & ACC_FINAL == 0

        def declares(members: Ints) -> Flags:
            return rows_of(distinct(words(members)), objects.addresses) >= 0

        # A Class object's own fields are ART's, and a String's never change.
        immutable = [image.class_root(JAVA_LANG_CLASS), image.class_root("java.lang.String")]
        at_fork = filter(None, map(self._paths.resolve, REWRITTEN_AT_FORK))
        arts_own = np.sort([0, *at_fork, *self._runtime_owned.fields_by_object])
        tests = [
            rows_of(arts_own, objects.addresses) >= 0,
            objects.classes == image.class_root("java.lang.Object"),
            declares(image.methods[synchronized & static_method]),
            self._inherits(image.methods[synchronized & ~static_method], immutable),
            self._inherits(
                image.fields[(field_flags & ACC_VOLATILE != 0) & ~static_field], immutable
            ),
            declares(image.fields[mutable & static_field]),
            self._inherits(image.fields[mutable & ~static_field], immutable),
            words(objects.classes + image.layout["componentType"]) != 0,
        ]
        return np.select(tests, range(len(tests)), len(tests))

    def _inherits(self, members: Ints, exempt: list[int]) -> Flags:
        """Tell which objects' classes declare or inherit one of the members, except from Object."""
        image, words = self._image, self._image.memory.words
        owners = distinct(words(members))
        for klass in (*exempt, image.class_root("java.lang.Object")):
            owners = owners[owners != klass]
        classes, class_rows = self._instantiated
        found = np.zeros(len(classes), np.bool_)
        for _ in range(MAX_HIERARCHY_DEPTH):
            found |= rows_of(owners, classes) >= 0
            classes = words(classes + image.layout["superClass"])
            if not classes.any():
                break
        return found[class_rows]

    @cached_property
    def _instantiated(self) -> tuple[Ints, Ints]:
        classes = distinct(self._image.objects.classes)
        return classes, classes.searchsorted(self._image.objects.classes)
