"""Writes a dex layout in the format that the file's suffix names."""

import json
from collections.abc import Callable
from importlib.util import find_spec
from pathlib import Path

from pytest_imgdiag.dex.layout.analysis import Analysis, ClassPages, DexAnalysis
from pytest_imgdiag.errors import UsageError
from pytest_imgdiag.files import write_file
from pytest_imgdiag.text import printable
from pytest_imgdiag.tools.dex.documents import analysis_document
from pytest_imgdiag.tools.dex.gnuplot import render_gnuplot
from pytest_imgdiag.workflows.outputs import Outputs

_Renderer = Callable[[Analysis, DexAnalysis, ClassPages, Path], bytes | str]


def check_layout_output(output: Path) -> None:
    """Refuse, before any work, an output that could not be written in its format."""
    suffix = output.suffix.lower()
    if suffix != ".json" and suffix not in _ONE_PER_DEX:
        raise UsageError(
            f"cannot tell the format of {output}: end its name in .png, .svg, .json or .gnuplot"
        )
    if _ONE_PER_DEX.get(suffix) is _picture and not find_spec("matplotlib"):
        raise UsageError(
            "pictures need matplotlib: pip install 'pytest-imgdiag[plot]', "
            "or write .json or .gnuplot"
        )


def write_layout(analysis: Analysis, output: Path) -> list[Path]:
    """Return the files written: one JSON file, or layout.png, layout2.png and so on."""
    suffix = output.suffix.lower()
    if suffix == ".json":
        write_file(output, json.dumps(analysis_document(analysis, with_marks=True)) + "\n")
        return [output]
    later = range(2, len(analysis.dex_files) + 1)
    paths = [output, *(output.with_stem(f"{output.stem}{number}") for number in later)]
    Outputs({f"the layout {path}": path for path in paths}, inputs=[analysis.profile]).check()
    for path, each in zip(paths, analysis.dex_files, strict=True):
        assert each.pages, "only a layout can be drawn"
        write_file(path, _ONE_PER_DEX[suffix](analysis, each, each.pages, path))
    return paths


def _gnuplot(analysis: Analysis, each: DexAnalysis, pages: ClassPages, path: Path) -> str:
    return render_gnuplot(pages.layout, each.dex.name, f"{path.stem}.png")


def _picture(analysis: Analysis, each: DexAnalysis, pages: ClassPages, path: Path) -> bytes:
    # Local, since matplotlib is optional.
    from pytest_imgdiag.tools.dex.picture import render_picture

    title = Path(analysis.path).name + each.dex.source.removeprefix(analysis.path)
    if analysis.profile:
        title += f" with {Path(analysis.profile).name}"
    return render_picture(each, pages, printable(title), path.suffix[1:].lower())


_ONE_PER_DEX: dict[str, _Renderer] = {
    ".png": _picture,
    ".svg": _picture,
    ".gnuplot": _gnuplot,
    ".gp": _gnuplot,
}
