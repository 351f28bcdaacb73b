"""A dex, jar, APK or vdex file measured: its sections, and the pages that its classes need."""

import math
import os
import zlib
from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np

from pytest_imgdiag.dex import profiles
from pytest_imgdiag.dex.bundles import why_no_dex
from pytest_imgdiag.dex.class_data import ClassMembers, read_members
from pytest_imgdiag.dex.containers import MAX_CONTAINER_BYTES, check_start, read_dex_files
from pytest_imgdiag.dex.dex_file import DexFile
from pytest_imgdiag.dex.jar import ZIP_MAGIC, Archive
from pytest_imgdiag.dex.layout.needs import find_needs
from pytest_imgdiag.dex.layout.pages import Layout, PageUse
from pytest_imgdiag.dex.sections import DexSection, read_sections
from pytest_imgdiag.dex.text_profile import ProfileFit
from pytest_imgdiag.errors import BadFileError, UsageError
from pytest_imgdiag.files import StrPath, read_file
from pytest_imgdiag.text import counted, printable

DEFAULT_PAGE_SIZE = 4096
PAGE_SIZES = tuple(1 << shift for shift in range(9, 22))
# The percentage of a text profile's rules that may match nothing under a budget.
DEFAULT_STALE_RULES = 10

_CHECKSUM_END = 12


@dataclass(frozen=True)
class ClassPages:
    """The classes and methods that were laid out, and the pages that they need."""

    layout: Layout
    classes: int
    methods: int
    total: PageUse
    by_section: dict[str, PageUse]


@dataclass(frozen=True)
class DexAnalysis:
    dex: DexFile
    sections: list[DexSection]
    pages: ClassPages | None = None

    @property
    def size(self) -> int:
        """The header's file size, unless the dex has sections in data that it shares."""
        return sum(section.bytes for section in self.sections)


@dataclass(frozen=True)
class Analysis:
    path: str
    page_size: int
    dex_files: list[DexAnalysis]
    profile: str | None = None
    warnings: list[str] = field(default_factory=list)


def check_page_size(page_size: int) -> None:
    if page_size not in PAGE_SIZES:
        raise UsageError(
            f"the page size must be a power of two from {PAGE_SIZES[0]} to {PAGE_SIZES[-1]}, "
            f"such as 4096 or 16384, not {page_size!r}"
        )


def analyze_sections(path: StrPath, page_size: int = DEFAULT_PAGE_SIZE) -> Analysis:
    check_page_size(page_size)
    name = os.fspath(path)
    data = read_file(
        path, limit=MAX_CONTAINER_BYTES, check_start=lambda start: check_start(start, name)
    )
    dex_files = read_dex_files(data, name)
    if not dex_files:
        remedy = (
            why_no_dex(Archive(data, name))
            if data.startswith(ZIP_MAGIC)
            else "give the jar or APK that it was compiled from"
        )
        raise BadFileError(f"{name} holds no dex file: {remedy}")
    return Analysis(name, page_size, list(map(DexAnalysis, dex_files, read_sections(dex_files))))


def analyze_layout(
    path: StrPath,
    profile: StrPath | None = None,
    page_size: int = DEFAULT_PAGE_SIZE,
    *,
    strict: bool = False,
    stale_rules: float = DEFAULT_STALE_RULES,
) -> Analysis:
    """Lay out every class, or only a profile's classes and their hot methods.

    ``strict`` refuses what would make the count of pages too low for a budget to rest on. That
    includes a text profile of which more than ``stale_rules`` percent matches nothing.
    """
    plain = analyze_sections(path, page_size)
    dex_files = [each.dex for each in plain.dex_files]
    members = [read_members(dex) for dex in dex_files]
    warnings = list(_checksum_warnings(dex_files))
    if warnings and strict:
        raise BadFileError(f"{warnings[0]}. Give the jar or APK that it was built from")
    if profile is None:
        selections = list(map(_everything, members))
    else:
        profile = os.fspath(profile)
        selections, fit = profiles.select(profile, dex_files, members)
        warnings += _check_selections(profile, plain.path, selections, members, strict)
        if fit and fit.stale:
            warnings.append(_check_fit(profile, plain.path, fit, stale_rules if strict else 100))
    laid_out = [
        _lay_out(each, defined, selection, page_size)
        for each, defined, selection in zip(plain.dex_files, members, selections, strict=True)
    ]
    return Analysis(plain.path, page_size, laid_out, profile, warnings)


def _everything(members: ClassMembers) -> profiles.ProfiledMembers:
    return profiles.ProfiledMembers(
        np.ones(len(members.class_data_sizes), bool), np.ones(len(members.method_ids), bool)
    )


def _lay_out(
    plain: DexAnalysis, members: ClassMembers, selection: profiles.ProfiledMembers, page_size: int
) -> DexAnalysis:
    needs = find_needs(plain.dex, members, *selection)
    layout = Layout(needs, [section for section in plain.sections if section.items], page_size)
    methods = selection.hot_methods & selection.classes[members.method_owners]
    pages = ClassPages(layout, int(selection.classes.sum()), int(methods.sum()), *layout.page_use())
    return DexAnalysis(plain.dex, plain.sections, pages)


def _check_selections(
    profile: str,
    path: str,
    selections: list[profiles.ProfiledMembers],
    members: list[ClassMembers],
    strict: bool,
) -> list[str]:
    """Refuse a profile that selects nothing, and warn of what one leaves out."""
    orphans = sum(
        int((selection.hot_methods & ~selection.classes[defined.method_owners]).sum())
        for selection, defined in zip(selections, members, strict=True)
    )
    if not any(selection.classes.any() for selection in selections):
        remedy = (
            "A hot method counts only if its class is listed too"
            if orphans
            else "Was it made for another dex, or before obfuscation?"
        )
        raise BadFileError(f"{profile} lists no class that {path} defines. {remedy}")
    hot = sum(int(selection.hot_methods.sum()) for selection in selections)
    # Recorded profiles leave out up to a tenth.
    if strict and 2 * orphans > hot:
        raise BadFileError(
            f"{profile} does not list the classes of {orphans:,} of its "
            f"{counted(hot, 'hot method')}, so their pages cannot be counted. "
            "Add rules for those classes, such as Lcom/example/**;"
        )
    if not orphans:
        return []
    return [f"left out {counted(orphans, 'hot method')} of classes that {profile} does not list"]


def _check_fit(profile: str, path: str, fit: ProfileFit, most_percent: float) -> str:
    """Return a warning of a profile's stale rules, or refuse it if they are too many."""
    stale, total, first = len(fit.stale), len(fit.stale) + fit.matched, fit.stale[0]
    problem = (
        f"{path} has nothing that matches {stale:,} of the {counted(total, 'rule')} of {profile}, "
        f"such as line {first.line} ({printable(first.text[:80])})"
    )
    if 100 * stale > most_percent * total:
        raise BadFileError(
            f"{problem}, so too few pages would be counted. Record the profile again. If it also "
            f"covers other files, set stale_rules to {math.ceil(100 * stale / total)}% or more"
        )
    return problem


def _checksum_warnings(dex_files: list[DexFile]) -> Iterator[str]:
    for dex in dex_files:
        content = memoryview(dex.buffer)[dex.begin : dex.begin + dex.header.file_size]
        if not dex.is_compact and zlib.adler32(content[_CHECKSUM_END:]) != dex.header.checksum:
            yield (
                f"{dex.source} fails its checksum: it was quickened, edited or damaged, "
                "so some of the pages that it needs may go uncounted"
            )
