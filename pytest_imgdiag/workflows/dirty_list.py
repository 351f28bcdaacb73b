"""Making and checking dirty-image-objects lists for a target."""

from pathlib import Path

from pytest_imgdiag.art.image import Image
from pytest_imgdiag.art.image_files import open_image
from pytest_imgdiag.errors import UsageError
from pytest_imgdiag.heap.image_paths import ImagePaths
from pytest_imgdiag.metrics.report import Report
from pytest_imgdiag.packing.bins import Bins
from pytest_imgdiag.packing.candidates import Choices
from pytest_imgdiag.packing.dirty_list import DirtyList
from pytest_imgdiag.packing.grammar import Grammar
from pytest_imgdiag.packing.lint import Lint, lint_list
from pytest_imgdiag.packing.planning import plan_list
from pytest_imgdiag.workflows.targets import TargetOptions, take_snapshot


def make_list(
    reports: list[Report],
    choices: Choices,
    grammar: Grammar | None,
    base_image: Path | None,
    sysroot: Path | None,
) -> DirtyList:
    """The list for the reports. Of a tree with several images, the base is that of their ABI."""
    base = None
    if base_image is not None:
        abis = [r.images[process.image].abi for r in reports for process in r.processes]
        base = _open_boot_image(base_image, sysroot, max(abis, key=abis.count, default=None))
    return plan_list(reports, choices, grammar, base)


def check_list(
    path: Path, target: TargetOptions, grammar: Grammar | None, base_image: Path | None
) -> Lint:
    """Lint a list against the base image, the target's image or none, in that order."""
    image = None
    if base_image is None and target.is_given:
        image = take_snapshot(target).processes[0].boot_image.image
    elif image_path := base_image or target.image:
        image = _open_boot_image(image_path, target.sysroot)
    return lint_list(path, Bins(ImagePaths(image)) if image else None, grammar)


def _open_boot_image(path: Path, sysroot: Path | None, abi: str | None = None) -> Image:
    image = open_image(path, sysroot, abi)
    if image.boot is not None:
        raise UsageError(f"{path} is an app image; a list applies to a boot image")
    return image
