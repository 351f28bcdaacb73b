"""From reports to a list: choose the objects, find them in the image to be rebuilt, order them."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import groupby

import numpy as np

from pytest_imgdiag.art.header import OBJECT_ALIGNMENT
from pytest_imgdiag.art.image import Image
from pytest_imgdiag.columns import Ints, round_up
from pytest_imgdiag.dex.descriptors import class_object_key
from pytest_imgdiag.errors import UsageError
from pytest_imgdiag.metrics.report import Report
from pytest_imgdiag.packing.base_image import choose_base, choose_grammar
from pytest_imgdiag.packing.bins import Bins
from pytest_imgdiag.packing.candidates import Candidate, Choices, candidates, named_rows
from pytest_imgdiag.packing.dirty_list import DirtyList, ListedObject, ListEntry, Omission, Outlook
from pytest_imgdiag.packing.entries import (
    CLASS,
    Speller,
    UnspellableError,
    is_of_art_module,
    kind_and_class,
)
from pytest_imgdiag.packing.footprint import MeasuredImage, measured_images
from pytest_imgdiag.packing.grammar import Grammar, grammar_of
from pytest_imgdiag.packing.matching import Matcher
from pytest_imgdiag.packing.ordering import KeyGroup, best_order, single_group
from pytest_imgdiag.packing.prediction import Prediction, predict, simulate
from pytest_imgdiag.packing.rebuilds import join_rebuilds
from pytest_imgdiag.text import counted, with_pid

_NOT_IN_BASE = "the base image has no such object"
_SURE_ENOUGH = 0.9


@dataclass
class _Listed:
    """An object of the base image, and the rows that it has in the measured images."""

    candidate: Candidate
    text: str
    rows: dict[MeasuredImage, int]


def plan_list(
    reports: Sequence[Report],
    choices: Choices,
    grammar: Grammar | None = None,
    base_image: Image | None = None,
) -> DirtyList:
    """The list for all processes of the reports. ``grammar`` defaults to that of their image."""
    builds = measured_images(reports)
    earlier_runs = join_rebuilds(builds)
    # An image whose processes all ran again on a later one can still be the base.
    builds.sort(key=lambda measured: -len(measured.footprints))
    images = [measured for measured in builds if measured.footprints]
    grammar = grammar or choose_grammar([measured.image for measured in images])
    _check_paths(images, choices)
    base = choose_base(builds, grammar, base_image)
    speller = Speller(base, grammar)
    listed, omissions = _gather(images, choices, speller)
    keys = _sort_keys(listed, images[0], speller)
    entries = [
        _entry(speller, row, listed[row], keys[row])
        for row in sorted(listed, key=lambda row: (keys[row], listed[row].text))
    ]
    outlooks, dirty_pages, prediction = _predicted_pages(images, choices, base, listed, keys)
    warnings = [
        *(text for report in reports for text in _report_warnings(report)),
        *_image_warnings(images, base, grammar),
        *_prediction_warnings(outlooks, prediction),
    ]
    return DirtyList(
        grammar,
        entries,
        omissions,
        outlooks,
        dirty_pages,
        prediction,
        [*dict.fromkeys(warnings)],
        earlier_runs,
    )


def _check_paths(images: Sequence[MeasuredImage], choices: Choices) -> None:
    found = {path for measured in images for path in named_rows(measured, choices)}
    for path in choices.paths:
        if path not in found:
            raise UsageError(
                f"the image has no object at {path!r}; spell it as reports do, such as "
                "java.lang.Thread or java.lang.ThreadGroup.mainThreadGroup"
            )


def _gather(
    images: Sequence[MeasuredImage], choices: Choices, speller: Speller
) -> tuple[dict[int, _Listed], list[Omission]]:
    """What can be listed, by row of the base image, and what cannot."""
    listed: dict[int, _Listed] = {}
    omissions = []
    base = speller.bins
    for measured in images:
        matcher = Matcher(measured.bins.paths, base.paths)
        for row, candidate in sorted(candidates(measured, choices).items()):
            address = matcher.find(int(measured.image.objects.addresses[row]))
            try:
                if address is None:
                    obstacle = measured.bins.obstacle(row, speller.grammar)
                    raise UnspellableError(obstacle or _NOT_IN_BASE)
                base_row = base.image.objects.row_at(address)
                if base_row not in listed:
                    listed[base_row] = _Listed(candidate, speller.spell(base_row), {})
            except UnspellableError as error:
                omissions.append(Omission(_item(measured.bins, row, candidate), str(error)))
                continue
            listed[base_row].rows[measured] = row
            for span in candidate.spans:
                listed[base_row].candidate.add(*span)
    return listed, omissions


def _sort_keys(
    listed: dict[int, _Listed], measured: MeasuredImage, speller: Speller
) -> dict[int, int]:
    """Return the sort key for each row of the base image.

    Keys start at 1. A line without a key has 0, as in dex2oat.
    """
    keys = dict.fromkeys(listed, 0)
    bins, page_size = speller.bins, measured.pages.page_size
    objects = bins.image.objects
    groups: list[KeyGroup] = []
    sortable = [row for row in sorted(listed) if speller.takes_sort_key(row)]
    for component, rows in groupby(sortable, key=lambda row: int(bins.components[row])):
        present = {row: listed[row].rows.get(measured, -1) for row in rows}
        singles = [
            single_group(
                row,
                round_up(int(objects.sizes[row]), OBJECT_ALIGNMENT),
                listed[row].candidate.spans,
            )
            for row in sorted(present, key=present.__getitem__)
        ]
        start = int(objects.addresses[bins.first_rows[component]]) - bins.image.begin
        was_listed = bool(measured.bins.is_listed[list(present.values())].any())
        groups += best_order(singles, start, page_size, is_present_order=was_listed)
    for key, group in enumerate(groups, 1):
        keys.update(dict.fromkeys(group.objects, key))
    return keys


def _entry(speller: Speller, row: int, listed: _Listed, key: int) -> ListEntry:
    item = _item(speller.bins, row, listed.candidate)
    address = int(speller.bins.image.objects.addresses[row])
    of_art = is_of_art_module(speller.bins.primary_paths, address)
    return ListEntry(item, f"{listed.text} {key}" if key else listed.text, key or None, of_art)


def _item(bins: Bins, row: int, candidate: Candidate) -> ListedObject:
    image = bins.image
    address = int(image.objects.addresses[row])
    kind, klass = kind_and_class(image, address)
    name = image.classes.name(klass)
    return ListedObject(
        class_object_key(name) if kind == CLASS else name,
        bins.paths.path(address),
        image.component_at(address).name,
        int(image.objects.sizes[row]),
        candidate.reason,
        candidate.mask.bit_count(),
    )


def _predicted_pages(
    images: Sequence[MeasuredImage],
    choices: Choices,
    base: Bins,
    listed: dict[int, _Listed],
    keys: dict[int, int],
) -> tuple[list[Outlook], int | None, Prediction | None]:
    """Each process's dirty pages now and after a rebuild, their sum now, and its prediction."""
    trials: dict[int, tuple[Outlook, Ints]] = {}
    for measured in images:
        matcher, objects = Matcher(base.paths, measured.bins.paths), measured.image.objects
        its_keys = {}
        for row, key in keys.items():
            if measured in listed[row].rows:
                its_keys[listed[row].rows[measured]] = key
            elif address := matcher.find(int(base.image.objects.addresses[row])):
                its_keys[objects.row_at(address)] = key
        named = list(named_rows(measured, choices).values())
        counts = simulate(measured, its_keys, named)
        for footprint, its_counts in zip(measured.footprints, counts, strict=True):
            outlook = Outlook(footprint.process, None, None)
            if (now := footprint.process.totals["dirty_pages"]) is not None:
                outlook = Outlook(footprint.process, int(now), round(np.median(its_counts)))
            trials[footprint.bit] = outlook, its_counts
    outlooks = [trials[bit][0] for bit in sorted(trials)]
    if any(outlook.dirty_pages is None for outlook in outlooks):
        return outlooks, None, None
    dirty_pages = sum(outlook.dirty_pages or 0 for outlook in outlooks)
    sums = np.sum([counts for _, counts in trials.values()], axis=0)
    is_traced = all(each.is_traced for measured in images for each in measured.footprints)
    return outlooks, dirty_pages, predict(sums, dirty_pages, len(outlooks), is_traced=is_traced)


def _report_warnings(report: Report) -> list[str]:
    return [
        *report.warnings,
        *(text for process in report.processes for text in process.warnings),
        *(f"{with_pid(gone.name, gone.pid)} is left out: {gone.reason}" for gone in report.gone),
    ]


def _image_warnings(images: Sequence[MeasuredImage], base: Bins, grammar: Grammar) -> list[str]:
    warnings = []
    own = grammar_of(base.image)
    if own is not grammar and (own, grammar) != (Grammar.OFFSETS, Grammar.DESCRIPTORS):
        reads = f"reads {own.value}" if own else "takes no list"
        warnings.append(
            f"the dex2oat of image version {base.image.version} usually {reads}; "
            f"the prediction supposes one that reads {grammar.value}"
        )
    for measured in images:
        if len(measured.image.objects) != len(base.image.objects):
            warnings.append(
                f"{measured.image.components[0].path} and {base.image.components[0].path} "
                "do not hold the same objects; the prediction is for the former"
            )
        if count := sum(measured.is_rewritten_at_load(f.process) for f in measured.footprints):
            warnings.append(
                f"{counted(count, 'process', 'processes')} measured against a relocated or "
                "compressed image, whose pages no list can keep clean; measure a zygote's children"
            )
    return warnings


def _prediction_warnings(outlooks: Sequence[Outlook], prediction: Prediction | None) -> list[str]:
    if prediction is None:
        return [
            f"no prediction: {outlook.process.unavailable['dirty_pages']}"
            for outlook in outlooks
            if outlook.dirty_pages is None
        ]
    warnings = []
    if prediction.confidence < _SURE_ENOUGH:
        warnings.append(
            f"only {prediction.confidence:.0%} of the trials ended in the predicted range; "
            "too much rests on writes that cannot be seen"
        )
    if sum((each.expected_pages or 0) - (each.dirty_pages or 0) for each in outlooks) > 0:
        warnings.append("this list is likelier to cost pages than to save them")
    return warnings
