"""Dex sections and layouts as JSON documents."""

from pytest_imgdiag.dex.descriptors import java_name
from pytest_imgdiag.dex.layout.analysis import Analysis, DexAnalysis
from pytest_imgdiag.dex.layout.pages import Layout
from pytest_imgdiag.dex.names import DexNames
from pytest_imgdiag.dex.sections import SECTION_NAMES, pages_for
from pytest_imgdiag.stored import Json

SCHEMA = 1


def analysis_document(analysis: Analysis, *, with_marks: bool = False) -> Json:
    return {
        "schema": SCHEMA,
        "file": analysis.path,
        "page_size": analysis.page_size,
        **({"profile": analysis.profile} if analysis.profile else {}),
        "dex_files": [_dex(each, analysis.page_size, with_marks) for each in analysis.dex_files],
    }


def _dex(each: DexAnalysis, page_size: int, with_marks: bool) -> Json:
    sections = [
        {
            **section._asdict(),
            "pages": pages_for(section.bytes, page_size),
            "share": round(section.bytes / each.size, 4),
        }
        for section in each.sections
    ]
    document = {
        "name": each.dex.name,
        "size": each.size,
        "checksum": f"{each.dex.location_checksum:08x}",
        "sections": sections,
    }
    if pages := each.pages:
        for section in sections:
            section.update(pages.by_section[section["name"]]._asdict())
        document |= {"class_count": pages.classes, "method_count": pages.methods}
        document |= pages.total._asdict()
        if with_marks:
            document["classes"] = _classes(pages.layout, each.dex.names)
    return document


def _classes(layout: Layout, names: DexNames) -> list[Json]:
    marks: dict[int, list[Json]] = {}
    rows = zip(*(column.tolist() for column in layout.marks()), strict=True)
    for index, page, pages, section in rows:
        mark = {"page": page, "pages": pages, "section": SECTION_NAMES[section]}
        marks.setdefault(index, []).append(mark)
    return [
        {
            "index": index,
            "name": java_name(names.type_descriptor(int(names.class_def_types[index]))),
            "marks": class_marks,
        }
        for index, class_marks in marks.items()
    ]
