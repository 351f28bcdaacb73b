"""Small pieces of Markdown."""

import inspect
from collections.abc import Iterable, Sequence


def table(heading: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    lines = [_row(heading), "|---" * len(heading) + "|", *map(_row, rows)]
    return "\n".join(lines)


def _row(cells: Sequence[str]) -> str:
    return "| " + " | ".join(" ".join(cell.split()).replace("|", r"\|") for cell in cells) + " |"


def code(*names: str) -> str:
    """Return the names as code, separated by commas."""
    return ", ".join(f"`{name}`" for name in names)


def paragraphs(docstring: str | None) -> str:
    """Return a docstring as Markdown, with each paragraph on one line."""
    parts = inspect.cleandoc(docstring or "").replace("``", "`").split("\n\n")
    return "\n\n".join(" ".join(part.split()) for part in parts)
