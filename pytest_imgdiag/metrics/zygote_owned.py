"""What ART and the zygote's own loop rewrite in the zygote's heap, whatever an app does."""

import re
from functools import cache, cached_property

from pytest_imgdiag.art.paths import ImagePaths
from pytest_imgdiag.columns import Labels
from pytest_imgdiag.metrics.runtime_owned import RUNTIME_OWNED, RuntimeOwned

_MAIN_THREAD = "java.lang.ThreadGroup.mainThreadGroup.threads[0]"
# Every field of these, besides the list that holds for the boot image too.
ZYGOTE_OWNED = (
    # Each fork restarts the daemons, and each thread joins a group.
    "java.lang.ThreadGroup.systemThreadGroup.threads",
    "java.lang.ThreadGroup.mainThreadGroup.threads",
    _MAIN_THREAD,
    f"{_MAIN_THREAD}.lock",
    f"{_MAIN_THREAD}.blockerLock",
    # Each child is given a seed of its own.
    "java.lang.Math$RandomNumberGeneratorHolder.randomNumberGenerator",
    "java.lang.Math$RandomNumberGeneratorHolder.randomNumberGenerator.seed",
)
# ART's lists of the objects to finalize or to clean up after are made of these.
LIST_NODES = ("java.lang.ref.FinalizerReference", "sun.misc.Cleaner")
# The zygote goes on reading and writing its streams, and serving requests with these classes.
_LOOP_STREAMS = {"java.lang.System.in", "java.lang.System.out", "java.lang.System.err"}
_LOOP_CLASSES = "com.android.internal.os.Zygote"
# A reader, buffer, socket or iterator that no class reaches is a local variable of that loop.
_LOOP_VARIABLES = re.compile(
    r"(java\.n?io|sun\.nio|android\.system)\..*|android\.net\.Local.*"
    rf"|java\.util\..*(Itr|Iterator)|{re.escape(_LOOP_CLASSES)}.*"
)


class ZygoteOwned(RuntimeOwned):
    listed = RUNTIME_OWNED | dict.fromkeys(ZYGOTE_OWNED, ())
    owns_unlisted_objects = True

    def __init__(self, paths: ImagePaths) -> None:
        super().__init__(paths)
        self.paths = paths
        self._owns_object = cache(self._find_owns_object)

    def owns(self, address: int, field_name: str) -> bool:
        return super().owns(address, field_name) or self._owns_object(address)

    def busy_objects(self) -> list[int]:
        """Return the objects that are locked or rewritten in every child, or between forks."""
        paths = self.paths
        system = filter(None, [paths.resolve("java.lang.System")])
        streams = tuple(f"{stream}." for stream in _LOOP_STREAMS)
        below = (path for path in paths.paths_from(system) if f"{path}.".startswith(streams))
        return [*self.fields_by_object, *paths.resolve_all(below).values(), *self._loop_variables]

    @cached_property
    def _loop_variables(self) -> set[int]:
        """Those objects, and all that they hold and no class reaches."""
        image, rows = self.paths.image, self.paths.unreached_rows()
        addresses, classes = image.objects.addresses[rows], image.objects.classes[rows]
        is_variable = Labels.of(image.classes.names(classes)).where(_LOOP_VARIABLES.fullmatch)
        found: list[int] = addresses[is_variable].tolist()
        others = set(addresses[~is_variable].tolist())
        for address in found:
            held = others.intersection(map(image.memory.word, self.paths.slots_of(address)))
            others -= held
            found += held
        return set(found)

    def _find_owns_object(self, address: int) -> bool:
        image, classes = self._paths.image, self._paths.image.classes
        name = classes.name(image.memory.word(address))
        if name in LIST_NODES or name.startswith(_LOOP_CLASSES):
            return True
        klass, slot = self._paths.start(address)
        if not klass:
            return address in self._loop_variables
        holder = classes.field_at(klass, slot - klass).qualified_name
        return holder in _LOOP_STREAMS or classes.name(klass).startswith(_LOOP_CLASSES)
