"""Which classes a zygote may preload, and which of their fields are then written no more."""

from collections.abc import Collection
from difflib import get_close_matches
from functools import cache, cached_property

from pytest_imgdiag.art.class_lookup import find_class
from pytest_imgdiag.art.image import Image
from pytest_imgdiag.art.mutability import Mutability
from pytest_imgdiag.metrics.catalog import is_placeholder
from pytest_imgdiag.metrics.findings import Change

# dex2oat leaves a class of this name uninitialised, and AOSP's lists leave it out.
_OPT_OUT = "$NoPreloadHolder"
# The classes that any release has had on frameworks/base/config/preloaded-classes-denylist.
AOSP_DENYLIST = frozenset(
    {
        "android.content.AsyncTaskLoader$LoadTask",
        "android.icu.text.SpoofChecker",
        "android.media.MediaCodecInfo$CodecCapabilities$FeatureList",
        "android.net.ConnectivityThread$Singleton",
        "android.net.rtp.AudioGroup",
        "android.net.rtp.AudioStream",
        "android.net.rtp.RtpStream",
        "android.os.FileObserver",
        "android.os.NullVibrator",
        "android.permission.PermissionManager",
        "android.provider.MediaStore",
        "android.speech.tts.TextToSpeech$Connection$SetupConnectionAsyncTask",
        "android.text.TextFlags",
        "android.view.HdrRenderState",
        "android.widget.Magnifier",
        "com.android.internal.jank.InteractionJankMonitor$InstanceHolder",
        "com.android.internal.util.LatencyTracker$SLatencyTrackerHolder",
        "gov.nist.core.net.DefaultNetworkLayer",
        "java.util.ImmutableCollections",
        "java.util.concurrent.ThreadLocalRandom",
        "sun.nio.fs.UnixChannelFactory",
    }
)

_IMMUTABLE = {
    f"java.lang.{name}"
    for name in ("String", "Class", "Boolean", "Character", "Integer", "Long", "Float", "Double")
}

# A line resembles a name if about this many letters differ, and this share of them is the same.
_MISTYPED_LETTERS, _LEAST_LIKENESS = 2, 0.85


class Preloading:
    """Decides which classes of one image may be preloaded.

    A report that was read from JSON has no image.
    """

    def __init__(self, image: Image | None, denylist: Collection[str]) -> None:
        self._image = image
        self._denylist = denylist
        self._obstacles: dict[str, str | None] = {}
        self.is_on_boot_class_path = cache(self._is_on_boot_class_path)
        self._mutability = Mutability(image) if image else None

    def obstacle(self, name: str) -> str | None:
        """Why the class may not be preloaded."""
        if name not in self._obstacles:
            self._obstacles[name] = self._own_obstacle(name) or self._inherited_obstacle(name)
        return self._obstacles[name]

    def final_statics(self, image_offset: int) -> set[int]:
        """The offsets in a Class object that only its initialiser can write."""
        if self._image is None or self._mutability is None:
            return set()
        return self._mutability.final_offsets(self._image.begin + image_offset, static=True)

    def _is_on_boot_class_path(self, name: str) -> bool:
        """Tell whether a class is on the boot class path.

        A zygote can also load classes as an app does, and no list of the build takes those.
        """
        if self._image is None or (klass := find_class(self._image, name)) is None:
            return True
        return not self._image.memory.word(klass + self._image.layout["classLoader"])

    def may_be_written(self, change: Change) -> bool:
        """Tell whether an initialiser has stored an object that later code can change."""
        is_object = change.static and change.after and change.after_note
        if not is_object or change.type in _IMMUTABLE or change.field.endswith(".$VALUES"):
            return False
        if self._image is None or (klass := find_class(self._image, change.type)) is None:
            return True
        classes = self._image.classes
        return "java.lang.Enum" not in map(classes.name, classes.hierarchy(klass))

    def _own_obstacle(self, name: str) -> str | None:
        if name.endswith(_OPT_OUT):
            return "opts out by its name"
        if not self.is_on_boot_class_path(name):
            return "is not on the boot class path"
        if name in self._denylist or name in AOSP_DENYLIST:
            return "is on the denylist"
        if line := self._mistyped_as(name):
            return f"may be what the denylist means by {line}"
        return "has no name, as a dex file is missing" if is_placeholder(name) else None

    def _mistyped_as(self, name: str) -> str | None:
        """Return a line that names no class, and that may be a slip for this one."""
        lines, wanted = self._lines_without_class, _loosely(name)
        parts = wanted.split(".")
        without_package = (".".join(parts[start:]) for start in range(len(parts)))
        found = [each for each in without_package if each in lines]
        likeness = max(_LEAST_LIKENESS, 1 - _MISTYPED_LETTERS / len(wanted))
        found = found or get_close_matches(wanted, lines, 1, likeness)
        return lines[found[0]] if found else None

    @cached_property
    def _lines_without_class(self) -> dict[str, str]:
        """Return the lines of the denylist that name no class of this image.

        A denylist may well name classes of other builds, so such a line is no error.
        """
        image = self._image
        lines = (line for line in self._denylist if not image or find_class(image, line) is None)
        return {_loosely(line): line for line in sorted(lines)}

    def _inherited_obstacle(self, name: str) -> str | None:
        """Initialising a class initialises its superclasses."""
        if self._image is None or (klass := find_class(self._image, name)) is None:
            return None
        for parent in map(self._image.classes.name, self._image.classes.hierarchy(klass)[1:]):
            if obstacle := self._own_obstacle(parent):
                return f"extends {parent}, which {obstacle}"
        return None


def _loosely(name: str) -> str:
    """Spell a class without what people get wrong: its case, a nested class's $, or a suffix."""
    return name.casefold().replace("$", ".").removesuffix(".class").removesuffix(".java")
