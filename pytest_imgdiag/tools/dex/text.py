"""Dex sections and layouts as tables for the terminal."""

from pytest_imgdiag.dex.layout.analysis import Analysis, ClassPages, DexAnalysis
from pytest_imgdiag.dex.sections import pages_for
from pytest_imgdiag.table import table
from pytest_imgdiag.text import byte_size, counted


def render_analysis(analysis: Analysis) -> str:
    return "\n\n".join(
        _layout(each, each.pages) if each.pages else _sections(each, analysis.page_size)
        for each in analysis.dex_files
    )


def layout_summary(pages: ClassPages) -> str:
    use = pages.total
    return (
        f"{counted(pages.classes, 'class', 'classes')} and {counted(pages.methods, 'method')} "
        f"touch {counted(use.touched_pages, 'page')} of {byte_size(pages.layout.page_size)}; "
        f"the fewest possible is {use.fewest_pages:,}"
    )


def _sections(each: DexAnalysis, page_size: int) -> str:
    rows = [
        (*section, pages_for(section.bytes, page_size), f"{section.bytes / each.size:.1%}")
        for section in each.sections
    ]
    lines = table(("section", "offset", "items", "bytes", "pages", "share"), rows, align="<>>>>>")
    return "\n".join([f"{each.dex.name} ({each.size:,} bytes)", *lines])


def _layout(each: DexAnalysis, pages: ClassPages) -> str:
    rows = [
        (section.name, section.bytes, *pages.by_section[section.name])
        for section in pages.layout.sections
    ]
    headers = ("section", "bytes", "needed bytes", "touched pages", "fewest pages")
    lines = table(headers, [*rows, ("all", each.size, *pages.total)])
    return "\n".join([f"{each.dex.name}: {layout_summary(pages)}", *lines])
