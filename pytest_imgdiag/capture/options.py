"""How to capture, as opposed to what."""

from collections.abc import Callable
from dataclasses import dataclass

from pytest_imgdiag.files import StrPath


@dataclass(frozen=True)
class CaptureOptions:
    # Stop the processes while they are read.
    pause: bool = False
    # Wait until each process is this many seconds old.
    min_age: float = 0
    # Wait until the dirty pages hold still.
    settle: bool = False
    # Have each child of a zygote collect its garbage first.
    gc: bool = False
    heap: bool = False
    dex_pages: bool = False
    app_images: bool = True
    # The zygote's heap and LinearAlloc, and the kernel's count of the rest of each process.
    zygote_spaces: bool = True
    other_spaces: bool = True
    # Further places to find image files and jars.
    sysroot: StrPath | None = None
    image: StrPath | None = None
    # Called with the number of images read, over all processes, and their total.
    progress: Callable[[int, int], None] | None = None
    # Whether a zygote that has exited or cannot be read is an error. Not so against the image.
    needs_zygote: bool = True
    # Whether only the page maps matter, so that no page is read where that would unshare it.
    is_trial: bool = False
