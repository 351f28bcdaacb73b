"""A layout as the gnuplot file that ``dexlayout -s`` wrote, without its repeated lines."""

import re

import numpy as np

from pytest_imgdiag.dex.layout.pages import Layout
from pytest_imgdiag.dex.sections import SECTION_NAMES

# dexlayout's numbers. It gives 0 to the sections that are not here.
_COLORS = {
    "Header": 1,
    "StringId": 2,
    "TypeId": 3,
    "ProtoId": 4,
    "FieldId": 5,
    "MethodId": 6,
    "ClassDef": 7,
    "TypeList": 8,
    "AnnoSetRL": 9,
    "AnnoSet": 10,
    "ClassData": 11,
    "CodeItem": 12,
    "StringData": 13,
    "DebugInfo": 14,
    "Annotation": 15,
    "EncArr": 16,
    "AnnoDir": 16,
}


def render_gnuplot(layout: Layout, dex_name: str, picture_name: str) -> str:
    ticks = ", ".join(
        f'"{section.name}" {section.offset // layout.page_size}'
        for section in reversed(layout.sections)
    )
    # gnuplot runs what is between backquotes, even inside a string.
    picture_name = re.sub(r"[^\w .+-]", "_", picture_name)
    dex_name = re.sub(r"[^\w ./!+-]", "_", dex_name)
    prologue = [
        "set terminal png size 1920,1080",
        f'set output "{picture_name}"',
        f'set title "{dex_name}"',
        'set xlabel "Page offset into dex"',
        'set ylabel "ClassDef index"',
        f"set xtics rotate out ({ticks})",
        'plot "-" using 1:2:3:4:5 with vector nohead linewidth 1 lc variable notitle',
    ]
    marks = layout.marks(as_dexlayout=True)
    colors = np.array([_COLORS.get(name, 0) for name in SECTION_NAMES])
    columns = (marks.first_pages, marks.classes, marks.page_counts - 1, colors[marks.sections])
    lines = map("{} {} {} 0 {}".format, *(column.tolist() for column in columns))
    return "\n".join([*prologue, *lines, ""])
