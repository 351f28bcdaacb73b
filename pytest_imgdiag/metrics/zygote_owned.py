"""What ART and the zygote's own loop rewrite in the zygote's heap, whatever an app does."""

from functools import cache

from pytest_imgdiag.art.paths import ImagePaths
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


class ZygoteOwned(RuntimeOwned):
    listed = RUNTIME_OWNED | dict.fromkeys(ZYGOTE_OWNED, ())
    owns_unlisted_objects = True

    def __init__(self, paths: ImagePaths) -> None:
        super().__init__(paths)
        self._owns_object = cache(self._find_owns_object)

    def owns(self, address: int, field_name: str) -> bool:
        return super().owns(address, field_name) or self._owns_object(address)

    def _find_owns_object(self, address: int) -> bool:
        image, classes = self._paths.image, self._paths.image.classes
        name = classes.name(image.memory.word(address))
        if name in LIST_NODES or name.startswith(_LOOP_CLASSES):
            return True
        klass, slot = self._paths.start(address)
        if not klass:
            # An iterator that no class reaches is a local variable of the zygote's loop.
            return name.startswith("java.util.") and name.endswith(("Itr", "Iterator"))
        holder = classes.field_at(klass, slot - klass).qualified_name
        return holder in _LOOP_STREAMS or classes.name(klass).startswith(_LOOP_CLASSES)
