"""Chooses the grammar of a list, and the build that its lines refer to."""

from collections.abc import Sequence

import numpy as np

from pytest_imgdiag.art.image import Image
from pytest_imgdiag.art.paths import ImagePaths
from pytest_imgdiag.errors import UsageError
from pytest_imgdiag.packing.bins import Bins
from pytest_imgdiag.packing.footprint import MeasuredImage
from pytest_imgdiag.packing.grammar import Grammar, grammar_of
from pytest_imgdiag.packing.matching import is_same_kind


def choose_grammar(images: Sequence[Image]) -> Grammar:
    """The one grammar that the releases of these images read."""
    grammar, *others = set(map(grammar_of, images))
    versions = " and ".join(sorted({image.version for image in images}))
    if others:
        raise UsageError(
            f"image versions {versions} differ in the grammar of their lists; "
            "take one at a time, or give --grammar"
        )
    if grammar is None:
        raise UsageError(
            f"the dex2oat of image version {versions} takes no list, which came with "
            "Android 8.1; give --grammar for a later release's"
        )
    return grammar


def choose_base(images: Sequence[MeasuredImage], grammar: Grammar, given: Image | None) -> Bins:
    """The image that was given, or else the measured one that suits best."""
    builds = [measured.bins for measured in images]
    if given is not None:
        _borrow_names(given, images[0].image)
        builds = [Bins(ImagePaths(given))]
    if grammar is not Grammar.OFFSETS:
        return builds[0]
    base = min(builds, key=lambda bins: bins.has_listed_offsets)
    require_unlisted(base)
    for measured in images:
        if not is_same_kind(measured.image, base.image):
            raise UsageError(
                f"offsets fit one image, but {measured.image.components[0].path} is of another "
                f"release or ABI than {base.image.components[0].path}; select the processes of one"
            )
    return base


def require_unlisted(bins: Bins) -> None:
    """Refuse an image that Android 14's offsets cannot be counted in."""
    if bins.has_listed_offsets:
        raise UsageError(
            f"{bins.image.components[0].path} was built with a dirty-image-objects list, and "
            "dex2oat matches offsets only to an image built without one; give such a build as "
            "--base-image, or use --grammar descriptors (--grammar paths from Android 14 QPR2)"
        )


def _borrow_names(base: Image, measured: Image) -> None:
    """Give the base image the names from the measured image's jars.

    A build's output folder has no jars, but the same objects mean that the jars are the same.
    """
    lacking = [name for name in base.missing_dex_files if name in measured.dex_names]
    if lacking and not np.array_equal(np.sort(base.objects.sizes), np.sort(measured.objects.sizes)):
        raise UsageError(
            f"{base.components[0].path} is not a build of the measured image's classes, and "
            f"{lacking[0]} was not found near it; give --sysroot a tree that has its jars"
        )
    base.dex_names.update({name: measured.dex_names[name] for name in lacking})
