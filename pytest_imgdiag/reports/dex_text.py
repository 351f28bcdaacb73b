"""Dex sections and layouts as tables for the terminal."""

from collections.abc import Sequence

from pytest_imgdiag.dex.analysis import Analysis, ClassPages, DexAnalysis
from pytest_imgdiag.dex.sections import pages_for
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
    heading = ("section", "offset", "items", "bytes", "pages", "share")
    return f"{each.dex.name} ({each.size} bytes)\n{_table(heading, rows)}"


def _layout(each: DexAnalysis, pages: ClassPages) -> str:
    rows = [
        (section.name, section.bytes, *pages.by_section[section.name])
        for section in pages.layout.sections
    ]
    heading = ("section", "bytes", "needed bytes", "touched pages", "fewest pages")
    table = _table(heading, [*rows, ("all", each.size, *pages.total)])
    return f"{each.dex.name}: {layout_summary(pages)}\n{table}"


def _table(heading: Sequence[str], rows: Sequence[Sequence[object]]) -> str:
    """Names on the left, and numbers without separators so that awk can read them."""
    cells = [[str(cell) for cell in row] for row in (heading, *rows)]
    first, *widths = (max(map(len, column)) for column in zip(*cells, strict=True))
    return "\n".join(
        "  ".join([name.ljust(first), *map(str.rjust, numbers, widths)]) for name, *numbers in cells
    )
