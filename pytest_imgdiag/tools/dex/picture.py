"""A layout as a PNG or SVG picture. Importing this module loads matplotlib."""

import io

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import to_rgb
from matplotlib.figure import Figure
from matplotlib.patches import Patch
from matplotlib.ticker import MaxNLocator

from pytest_imgdiag.columns import Column, expand
from pytest_imgdiag.dex.layout.analysis import ClassPages, DexAnalysis
from pytest_imgdiag.dex.layout.pages import Layout, Marks
from pytest_imgdiag.dex.sections import SECTION_NAMES, pages_for
from pytest_imgdiag.tools.dex.text import layout_summary

_WIDTH, _HEIGHT, _DPI = 1920, 1080, 100
_PLOT_LEFT, _PLOT_BOTTOM, _PLOT_WIDTH, _PLOT_HEIGHT = 90, 170, 1600, 800
_LABEL_SPACING = 18 / _PLOT_WIDTH
# Sections that are usually neighbours differ in hue and in lightness.
_COLORS = {
    "Header": "#000000",
    "StringId": "#56b4e9",
    "TypeId": "#b2182b",
    "ProtoId": "#009e73",
    "FieldId": "#e69f00",
    "MethodId": "#7b3294",
    "ClassDef": "#444444",
    "CodeItem": "#d55e00",
    "AnnoDir": "#6b8e23",
    "TypeList": "#e7298a",
    "StringData": "#0060a8",
    "ClassData": "#8c510a",
}
_OTHER_COLOR = "#888888"
_BAND_SHADES = (1.0, 0.955)


def render_picture(each: DexAnalysis, pages: ClassPages, title: str, image_format: str) -> bytes:
    layout = pages.layout
    page_count = pages_for(each.dex.end - each.dex.base, layout.page_size)
    class_count = max(each.dex.header.class_defs_size, 1)

    figure = Figure(figsize=(_WIDTH / _DPI, _HEIGHT / _DPI), dpi=_DPI)
    left, width = _PLOT_LEFT / _WIDTH, _PLOT_WIDTH / _WIDTH
    axes = figure.add_axes((left, _PLOT_BOTTOM / _HEIGHT, width, _PLOT_HEIGHT / _HEIGHT))
    axes.imshow(
        _raster(layout, page_count, class_count),
        origin="lower",
        extent=(0, page_count, -0.5, class_count - 0.5),
        aspect="auto",
        interpolation="none",
    )
    figure.suptitle(f"{title}\n{layout_summary(pages)}", fontsize=14, parse_math=False)
    axes.set_ylabel("ClassDef index")
    axes.set_xlabel("Page offset into dex")
    axes.xaxis.set_label_position("top")
    axes.xaxis.tick_top()
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    _add_section_ticks(axes, layout, page_count)
    _add_legend(axes, pages)

    picture = io.BytesIO()
    # Text stays text in an SVG, and the same layout gives the same bytes.
    with matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": "imgdiag"}):
        figure.savefig(picture, format=image_format, dpi=_DPI, metadata={"Date": None})
    return picture.getvalue()


def _raster(layout: Layout, page_count: int, class_count: int) -> Column:
    """Paint marks into pixels here, since scaling a larger image down would drop some."""
    rows = min(class_count, _PLOT_HEIGHT)
    pixels_per_page = _PLOT_WIDTH / page_count
    starts = np.array([section.offset for section in layout.sections]) / layout.page_size
    bands = np.searchsorted(starts * pixels_per_page, np.arange(_PLOT_WIDTH), "right")
    raster = np.empty((rows, _PLOT_WIDTH, 3))
    raster[:] = np.array(_BAND_SHADES)[bands % 2, None]

    marks = layout.marks()
    lefts, rights = _mark_edges(layout, marks) * pixels_per_page
    first_pixels = np.minimum(lefts.astype(int), _PLOT_WIDTH - 1)
    widths = np.maximum(rights.astype(int) - first_pixels, 1)
    pixels = expand(marks.classes * rows // class_count * _PLOT_WIDTH + first_pixels, widths)
    palette = np.array([to_rgb(_color(name)) for name in SECTION_NAMES])
    raster.reshape(-1, 3)[pixels] = palette[np.repeat(marks.sections, widths)]
    return (raster * 255).astype(np.uint8)


def _mark_edges(layout: Layout, marks: Marks) -> Column:
    """Return the edges of each mark. On a shared page it covers only its own section's part."""
    extents = {row.name: (row.offset, row.offset + row.bytes) for row in layout.sections}
    bounds = np.array([extents.get(name, (0, 0)) for name in SECTION_NAMES]) / layout.page_size
    whole = np.array([marks.first_pages, marks.first_pages + marks.page_counts])
    part = np.clip(whole, *bounds[marks.sections].T)
    # A compact dex can use an item that lies in a section of another dex.
    return np.where(part[0] < part[1], part, whole)


def _add_section_ticks(axes: Axes, layout: Layout, page_count: int) -> None:
    """Label each section's start, moving labels apart where small sections crowd."""
    starts = np.array([section.offset for section in layout.sections])
    starts = starts / (page_count * layout.page_size)
    spacing = np.arange(len(starts)) * _LABEL_SPACING
    places = np.maximum.accumulate(starts - spacing) + spacing
    for section, start, place in zip(layout.sections, starts, places, strict=True):
        axes.plot(
            (start, start, place),
            (0, -0.012, -0.035),
            transform=axes.transAxes,
            clip_on=False,
            color="black",
            linewidth=0.7,
        )
        axes.text(
            place, -0.04, section.name, transform=axes.transAxes, rotation=90, ha="center", va="top"
        )


def _add_legend(axes: Axes, pages: ClassPages) -> None:
    uses = {section.name: pages.by_section[section.name] for section in pages.layout.sections}
    patches = [
        Patch(color=_color(name), label=f"{name}  {use.touched_pages:,} / {use.fewest_pages:,}")
        for name, use in uses.items()
        if use.touched_pages
    ]
    if patches:
        title = "Pages touched / fewest"
        axes.legend(
            handles=patches, title=title, loc="upper left", bbox_to_anchor=(1.005, 1), frameon=False
        )


def _color(section_name: str) -> str:
    return _COLORS.get(section_name, _OTHER_COLOR)
