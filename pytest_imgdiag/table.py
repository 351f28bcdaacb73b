"""Plain-text tables, and the cells that every format shares."""

from collections.abc import Iterable, Sequence

from pytest_imgdiag.text import and_more, printable

Cell = str | int | float | None


def cell_text(cell: Cell) -> str:
    """``1,200``, ``0.125``, ``-`` for ``None``, or text that is safe on a terminal."""
    if cell is None:
        return "-"
    if isinstance(cell, str):
        return printable(cell)
    return f"{cell:,.3f}".rstrip("0").rstrip(".") if isinstance(cell, float) else f"{cell:,}"


def table(
    headers: Sequence[str],
    rows: Iterable[Sequence[Cell]],
    *,
    align: str | None = None,
    limit: int | None = None,
    indent: str = "",
) -> list[str]:
    """The lines of a table. Rows past ``limit`` are counted in a last line.

    ``align`` has a ``<`` or ``>`` for each column. Without it, only text is aligned left.
    """
    rows = list(rows)
    shown = rows[:limit]
    align = align or alignment(len(headers), shown)
    texts = [list(map(cell_text, row)) for row in [headers, *shown]]
    widths = [max(map(len, column)) for column in zip(*texts, strict=True)]
    formats = [f"{side}{width}" for side, width in zip(align, widths, strict=True)]
    lines = [indent + "  ".join(map(format, row, formats)).rstrip() for row in texts]
    return lines + and_more(len(rows) - len(shown), f"{indent}... ")


def alignment(columns: int, rows: Sequence[Sequence[Cell]]) -> str:
    """``<`` for each column that holds text, and ``>`` for each of numbers."""
    return "".join(
        "<" if any(isinstance(row[column], str) for row in rows) else ">"
        for column in range(columns)
    )
