"""What differs between ART image versions. Everything else is read from the image itself."""

from dataclasses import dataclass, replace
from typing import NamedTuple

OLDEST_VERSION = 30
NEWEST_VERSION = 119
# The statuses of a class whose initialiser has run.
INITIALIZED_STATUSES = ("Initialized", "VisiblyInitialized")
# Those of a class without a layout, and of the first copy that ART discards while it links one.
UNLINKED_STATUSES = ("NotReady", "Retired", "ErrorUnresolved", "Idx", "Loaded", "Resolving")

# The first image version of each release, for messages.
_RELEASES = (
    # It only adds an intrinsic, so the format is the same. This is from the source alone.
    (119, "17"),
    (118, "15 QPR2 or 16"),
    (110, "15"),
    (108, "14"),
    (100, "13"),
    (88, "12"),
    (80, "11"),
    (57, "10"),
    (47, "9"),
    (45, "8.1"),
    (31, "8.0"),
    (30, "7.1"),
    (18, "7.0"),
    (13, "6"),
    (0, "5"),
)

_OAT = ("oat_checksum", "oat_file_begin", "oat_data_begin", "oat_data_end", "oat_file_end")
_BOOT = ("boot_image_begin", "boot_image_size")
_GROUP = ("reservation_size", "component_count", "image_begin", "image_size", "image_checksum")
_ROOTS = ("image_roots", "pointer_size")

_STATUS_7 = (
    *("NotReady", "Idx", "Loaded", "Resolving", "Resolved", "Verifying"),
    *("RetryVerificationAtRuntime", "VerifyingAtRuntime", "Verified"),
)
_FAILED_8 = ("Retired", "ErrorResolved", "ErrorUnresolved")
_INITIALIZATION = ("Initializing", "Initialized")
_STATUS_9 = ("NotReady", *_FAILED_8, *_STATUS_7[1:], "SuperclassValidated", *_INITIALIZATION)


class DexCacheArray(NamedTuple):
    """An array that a DexCache points to. Each entry begins with a reference or a pointer."""

    pointer_offset: int
    count_offset: int
    is_native: bool
    is_pairs: bool


@dataclass(frozen=True)
class ImageFormat:
    """The shape of the images from ``first_version`` up to the next format."""

    first_version: int
    # The header is: u32 leading fields, sections, u64 image methods, u32 trailing fields.
    leading_fields: tuple[str, ...]
    sections: tuple[str, ...]
    image_method_count: int
    trailing_fields: tuple[str, ...]
    # An ArtMethod is these (name, size) fields, then pointers aligned to the pointer size.
    method_fields: tuple[tuple[str, int], ...]
    method_pointers: tuple[str, ...]
    compresses_strings: bool
    # Class status is ``statuses[(word >> status_shift) - first_status]``.
    statuses: tuple[str, ...]
    first_status: int
    status_shift: int
    dex_cache_arrays: tuple[DexCacheArray, ...]
    # ``data_`` of a method with bytecode is a dex offset in the file and a pointer in memory.
    data_is_code_item: bool = False
    # Loading sets each hotness counter to the JIT threshold, from which it counts down.
    resets_hotness: bool = False


_METHOD_HEAD = (("declaring_class_", 4), ("access_flags_", 4))
_METHOD_TAIL = (("dex_method_index_", 4), ("method_index_", 2), ("hotness_count_", 2))
_METHOD_POINTERS = ("data_", "entry_point_from_quick_compiled_code_")
_NATIVE = ("Objects", "ArtFields", "ArtMethods", "RuntimeMethods", "ImTables", "IMTConflictTables")
_TABLES = ("InternedStrings", "ClassTable")


def _arrays(pointers_at: int, counts_at: tuple[int, ...], kinds: str) -> tuple[DexCacheArray, ...]:
    # r is a reference and p a native pointer; a capital pairs it with a dex index.
    return tuple(
        DexCacheArray(pointers_at + 8 * position, count_at, kind in "pP", kind.isupper())
        for position, (count_at, kind) in enumerate(zip(counts_at, kinds, strict=True))
    )


_ANDROID_7_1 = ImageFormat(
    first_version=OLDEST_VERSION,
    leading_fields=(
        *("image_begin", "image_size", *_OAT, *_BOOT, "boot_oat_begin", "boot_oat_size"),
        *("patch_delta", *_ROOTS, "compile_pic", "is_pic"),
    ),
    sections=(*_NATIVE, "DexCacheArrays", *_TABLES, "ImageBitmap"),
    image_method_count=6,
    trailing_fields=("storage_mode", "data_size"),
    method_fields=(*_METHOD_HEAD, ("dex_code_item_offset_", 4), *_METHOD_TAIL),
    method_pointers=(
        *("dex_cache_resolved_methods_", "dex_cache_resolved_types_"),
        *_METHOD_POINTERS,
    ),
    compresses_strings=False,
    statuses=("Retired", "Error", *_STATUS_7, *_INITIALIZATION),
    first_status=-2,
    status_shift=0,
    dex_cache_arrays=_arrays(24, (56, 60, 64, 68), "pprr"),
)
# Each later format is that of its release. The comment names the ART commits that shaped it.
# 9cd522b50a5: ArtMethod loses its resolved types. 72ab684871f: a further error status.
# bcf716f3e0c: compressed Strings. 8d6768d47b6 and f44d36c8423: hashed DexCache types and fields.
_ANDROID_8_0 = replace(
    _ANDROID_7_1,
    first_version=31,
    image_method_count=7,
    method_pointers=("dex_cache_resolved_methods_", *_METHOD_POINTERS),
    compresses_strings=True,
    statuses=(*_FAILED_8, *_STATUS_7, *_INITIALIZATION),
    first_status=-3,
    dex_cache_arrays=_arrays(24, (12, 72, 76, 80, 84, 88), "rPRpRR"),
)
# 07bfbace6f8: hashed DexCache methods. 0cb17287448: the status SuperclassValidated.
_ANDROID_8_1 = replace(
    _ANDROID_8_0,
    first_version=45,
    statuses=(*_FAILED_8, *_STATUS_7, "SuperclassValidated", *_INITIALIZATION),
    dex_cache_arrays=_arrays(24, (12, 72, 76, 80, 84, 88), "rPRPRR"),
)
# 5122e6ba34d: ArtMethod loses its resolved methods. dc682aa9d0e: the status is the top 4 bits.
_ANDROID_9 = replace(
    _ANDROID_8_1,
    first_version=47,
    image_method_count=9,
    method_pointers=_METHOD_POINTERS,
    statuses=_STATUS_9,
    first_status=0,
    status_shift=28,
)
# 7391c8ce016: the header counts its group. 1a8429680f9: compressed blocks.
# 1ca718ec2de: a DexCache array of pre-resolved Strings.
_ANDROID_10 = replace(
    _ANDROID_9,
    first_version=57,
    leading_fields=(*_GROUP, *_OAT, *_BOOT, *_ROOTS),
    sections=(
        *(*_NATIVE, "DexCacheArrays", *_TABLES),
        *("StringReferenceOffsets", "Metadata", "ImageBitmap"),
    ),
    trailing_fields=("data_size", "blocks_offset", "blocks_count"),
    dex_cache_arrays=_arrays(24, (12, 80, 84, 88, 92, 96, 100), "rrPRPRR"),
)
# 92eec3a9028: boot image extensions.
_ANDROID_11 = replace(
    _ANDROID_10,
    first_version=80,
    leading_fields=(
        *(*_GROUP, *_OAT, *_BOOT),
        *("boot_image_component_count", "boot_image_checksum", *_ROOTS),
    ),
    statuses=(*_STATUS_9[:10], "VerifiedNeedsAccessChecks", *_STATUS_9[11:], "VisiblyInitialized"),
    dex_cache_arrays=_arrays(24, (80, 84, 88, 92, 96, 100, 104), "rrPRPRR"),
)
# 86d6cd53385: DexCache arrays leave the image.
_ANDROID_12 = replace(
    _ANDROID_11,
    first_version=88,
    sections=(*_NATIVE, *_TABLES, "StringReferenceOffsets", "Metadata", "ImageBitmap"),
    method_fields=(*_METHOD_HEAD, *_METHOD_TAIL),
    dex_cache_arrays=(),
    data_is_code_item=True,
)
_ANDROID_13 = replace(_ANDROID_12, first_version=100, resets_hotness=True)
# 1905f32aa74: a section for the DexCache arrays of app images that the runtime writes.
_ANDROID_14 = replace(
    _ANDROID_13,
    first_version=108,
    sections=(
        *(*_NATIVE, *_TABLES),
        *("StringReferenceOffsets", "DexCacheArrays", "Metadata", "ImageBitmap"),
    ),
)
# 700002ee909: sections in address order, and a list of JNI stub methods.
_ANDROID_15 = replace(
    _ANDROID_14,
    first_version=110,
    sections=(
        *("Objects", "ArtFields", "ArtMethods", "ImTables", "IMTConflictTables", "RuntimeMethods"),
        *("JniStubMethods", *_TABLES),
        *("StringReferenceOffsets", "DexCacheArrays", "Metadata", "ImageBitmap"),
    ),
)

_FORMATS = (
    *(_ANDROID_15, _ANDROID_14, _ANDROID_13, _ANDROID_12, _ANDROID_11, _ANDROID_10),
    *(_ANDROID_9, _ANDROID_8_1, _ANDROID_8_0, _ANDROID_7_1),
)


def formats_to_try(version: int) -> list[ImageFormat]:
    """The format of this version, then the others, nearest first: custom ROMs renumber freely."""
    own = next(row for row, known in enumerate(_FORMATS) if known.first_version <= version)
    rows = sorted(range(len(_FORMATS)), key=lambda row: (abs(row - own), -row))
    return [_FORMATS[row] for row in rows]


def android_release(version: int) -> str:
    """The Android release that an image version belongs to."""
    return next(release for first, release in _RELEASES if first <= version)
