"""How components form groups: the primary boot image, then its extensions."""

from collections.abc import Iterator, Sequence

from pytest_imgdiag.art.component import Component
from pytest_imgdiag.art.header import BITMAP, MAX_ALIGNMENT, MIN_ALIGNMENT
from pytest_imgdiag.columns import round_up
from pytest_imgdiag.errors import BadFileError

_USUAL_ABSENTEE = "boot-framework.art"


def check_one_build(components: Sequence[Component]) -> None:
    """Refuse an extension that was compiled against other components than those before it."""
    checksum, count = 0, 0
    for component in components:
        fields = component.header.fields
        if component.header.is_app_image:
            raise BadFileError(f"{component.path} is an app image, not part of a boot image")
        if not component.header.component_count:
            continue
        builds_on_these = count and fields.get("boot_image_component_count") == count
        if builds_on_these and fields["boot_image_checksum"] != checksum:
            raise BadFileError(
                f"{component.path} extends another build than {components[0].path}: "
                "its boot image checksum differs"
            )
        checksum ^= fields["image_checksum"]
        count += component.header.component_count


def missing_components(components: Sequence[Component]) -> tuple[str, ...]:
    """Name the components that are absent, as far as the headers of the others tell."""
    unread = [component.path for component in components if component.file is None]
    gaps = [f"at {address:#x}, after {before.name}" for before, address in _gaps(components)]
    # No header names its neighbours, but this one is on every device.
    if gaps and all(component.name != _USUAL_ABSENTEE for component in components):
        return (*unread, f"{_USUAL_ABSENTEE} or another ({'; '.join(gaps)})")
    return (*unread, *gaps)


def _gaps(components: Sequence[Component]) -> Iterator[tuple[Component, int]]:
    # A group's images lie end to end, and its first oat file follows the last of them.
    oat_files = sorted(component.header.fields["oat_file_begin"] for component in components)
    followers = [*(component.begin for component in components[1:]), 2**32]
    for component, follower in zip(components, followers, strict=True):
        oat_file = next((begin for begin in oat_files if begin >= component.end), component.end)
        # Before Android 10 the bitmap is given room too.
        has_groups = "component_count" in component.header.fields
        bitmap = 0 if has_groups else component.header.sections[BITMAP].size
        if min(follower, oat_file) - component.end >= MAX_ALIGNMENT + bitmap:
            yield component, round_up(component.end, MIN_ALIGNMENT)
