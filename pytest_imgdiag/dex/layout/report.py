"""The figures that budgets and tests hold a dex, jar, APK or vdex file to."""

from collections.abc import Sequence
from dataclasses import dataclass

from pytest_imgdiag.dex.layout.analysis import (
    DEFAULT_PAGE_SIZE,
    DEFAULT_STALE_RULES,
    analyze_layout,
    analyze_sections,
)
from pytest_imgdiag.dex.layout.pages import PageUse
from pytest_imgdiag.dex.sections import SECTION_NAMES, pages_for
from pytest_imgdiag.files import StrPath


@dataclass(frozen=True)
class DexFigures:
    """Sizes and page counts. Without a profile, the touched and fewest pages are ``None``."""

    bytes: int
    pages: int
    touched_pages: int | None
    fewest_pages: int | None


@dataclass(frozen=True)
class DexReport:
    """The ``DexFigures`` of a whole file, and those of each section by its name."""

    totals: DexFigures
    sections: dict[str, DexFigures]
    warnings: list[str]


def measure_dex(
    path: StrPath,
    profile: StrPath | None = None,
    page_size: int = DEFAULT_PAGE_SIZE,
    *,
    stale_rules: float = DEFAULT_STALE_RULES,
) -> DexReport:
    """Measure a dex, jar, APK or vdex file, and the pages of it that a profile touches.

    ``stale_rules`` is the percentage of a text profile's rules that may match nothing.
    """
    if profile is None:
        analysis = analyze_sections(path, page_size)
    else:
        analysis = analyze_layout(path, profile, page_size, strict=True, stale_rules=stale_rules)
    laid_out = [each.pages for each in analysis.dex_files if each.pages]
    sections = [section for each in analysis.dex_files for section in each.sections]
    sizes = [each.size for each in analysis.dex_files]
    totals = _figures(sizes, [pages.total for pages in laid_out], page_size)
    by_section = {
        name: _figures(
            [section.bytes for section in sections if section.name == name],
            [pages.by_section[name] for pages in laid_out],
            page_size,
        )
        for name in SECTION_NAMES
    }
    return DexReport(totals, by_section, analysis.warnings)


def _figures(sizes: Sequence[int], uses: Sequence[PageUse], page_size: int) -> DexFigures:
    return DexFigures(
        bytes=sum(sizes),
        pages=sum(pages_for(size, page_size) for size in sizes),
        touched_pages=sum(use.touched_pages for use in uses) if uses else None,
        fewest_pages=sum(use.fewest_pages for use in uses) if uses else None,
    )
