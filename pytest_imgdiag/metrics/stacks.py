"""How a page's writer and its stack are put into words."""

import math
import posixpath
import re
from collections.abc import Iterable
from itertools import groupby

from pytest_imgdiag.dex.descriptors import class_object_key
from pytest_imgdiag.metrics.findings import DirtyPage, Effect, Writer
from pytest_imgdiag.metrics.names import ZYGOTE
from pytest_imgdiag.snapshot.trace import JIT_CODE, SHARED_CODE, Frame

_FRAMES_SHOWN = 8
_INITIALIZER = ".<clinit>"
# Where the boot class path and its compiled code lie.
_PLATFORM_FILE = re.compile(r"/(apex|framework|javalib)/|/boot[^/]*\.oat$")
_EFFECTS = {
    Effect.CHANGED.value: "written",
    Effect.LOCKED.value: "locked and released",
    Effect.UNCHANGED.value: "written back",
}


def folded(stack: list[Frame]) -> list[Frame]:
    """The Java frames, without the runtime's own between them. Failing those, the named ones."""
    frames = [frame for frame in stack if frame.is_java] or [each for each in stack if each.name]
    return [frame for frame, _ in groupby(frames)]


def frame_name(frame: Frame) -> str:
    return frame.name or f"({posixpath.basename(frame.file)})"


def caller_of(writer: Writer) -> str | None:
    """Return the innermost frame that names a method, once the stack is folded."""
    return next(filter(None, map(_method_of, folded(writer.stack))), None)


def initializer_of(writer: Writer) -> str | None:
    """The class of the boot class path whose initialiser made the write. The innermost counts."""
    for frame in writer.stack:
        method = _method_of(frame)
        if method and method.endswith(_INITIALIZER) and _PLATFORM_FILE.search(frame.file):
            return method.removesuffix(_INITIALIZER)
    return None


def describe_stack(writer: Writer | None, *, whole: bool = False) -> list[str]:
    """``in java.util.Hashtable.get <- java.net.URL.<init>``, or no line without a stack."""
    if writer is None or not (frames := folded(writer.stack)):
        return []
    # However deep it lies, the app's own frame is the one that its author can change.
    app = _depth_of_app(frames)
    names = [
        frame_name(frame) if whole or row < _FRAMES_SHOWN or row == app else "..."
        for row, frame in enumerate(frames)
    ]
    whose = " (the zygote)" if writer.by == ZYGOTE else ""
    return [f"in {' <- '.join(name for name, _ in groupby(names))}{whose}"]


def describe_first_write(page: DirtyPage) -> str | None:
    """``locked and released: java.net.URL.handlers``, if a trace explains the page."""
    writer = page.writer
    if writer is None or writer.by is None:
        return None
    deed = _EFFECTS.get(writer.effect or "", "written")
    by_whom = " by the zygote" if writer.by == ZYGOTE else ""
    place = _place(writer) or f"{page.section} of {page.component}"
    return f"{deed}{by_whom}: {place}"


def describe_writer(page: DirtyPage, *, whole: bool = False) -> list[str]:
    """``page 21, locked and released: java.net.URL.handlers``, and the stack below that."""
    if (first_write := describe_first_write(page)) is None:
        return []
    stack = describe_stack(page.writer, whole=whole)
    return [f"page {page.page}, {first_write}", *(f"  {line}" for line in stack)]


def nearest_to_app_first(pages: Iterable[DirtyPage]) -> list[DirtyPage]:
    """A write that the app's own code made is the likeliest to be fixed."""
    return sorted(pages, key=lambda p: _depth_of_app(folded(p.writer.stack if p.writer else [])))


def _method_of(frame: Frame) -> str | None:
    return None if SHARED_CODE in (frame.name or "") else frame.name


def _depth_of_app(frames: list[Frame]) -> float:
    for depth, frame in enumerate(frames):
        if frame.is_java and frame.file != JIT_CODE and not _PLATFORM_FILE.search(frame.file):
            return depth
    return math.inf


def _place(writer: Writer) -> str | None:
    if writer.class_name is None:
        return writer.method and ", ".join(filter(None, [writer.method, writer.field]))
    name = writer.path or f"an unnamed {writer.class_name}"
    if writer.represents is not None:
        name = class_object_key(writer.represents)
    if writer.index is not None:
        return f"{name}[{writer.index}]"
    return name if writer.effect == Effect.LOCKED.value else f"{name}, field {writer.field}"
