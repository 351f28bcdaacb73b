"""Measures one mapped image against one reference, and says what each difference belongs to."""

import numpy as np

from pytest_imgdiag.art.loading.relocation import Relocation
from pytest_imgdiag.columns import Flags, Ints, distinct, rows_of
from pytest_imgdiag.metrics.census import Census
from pytest_imgdiag.metrics.findings import DirtyPage
from pytest_imgdiag.metrics.measuring.changes import ChangeReader
from pytest_imgdiag.metrics.measuring.image_index import ImageIndex
from pytest_imgdiag.metrics.measuring.load_rewrites import rewritten_at_load
from pytest_imgdiag.metrics.measuring.method_causes import CAUSES, MemberChanges, member_changes
from pytest_imgdiag.metrics.measuring.native_pointers import NativePointers
from pytest_imgdiag.metrics.measuring.pages import (
    PageDiff,
    PageStates,
    compare_with_file,
    compare_with_process,
    page_states,
)
from pytest_imgdiag.metrics.measuring.totals import ImageDifferences, summarize
from pytest_imgdiag.metrics.names import BEFORE, ZYGOTE, Cause, Metrics
from pytest_imgdiag.metrics.report import ProcessReport
from pytest_imgdiag.snapshot.model import CapturedProcess, MappedImage


def attribute(
    index: ImageIndex,
    process: CapturedProcess,
    mapped: MappedImage,
    relocation: Relocation,
    against: str,
    reference: MappedImage | None,
) -> ProcessReport:
    """``reference`` is ``None`` for the image file."""
    against_image = reference is None
    if reference is None:
        comparison = compare_with_file(index, mapped, relocation)
    else:
        comparison = compare_with_process(index, mapped, relocation, reference)
    differing = comparison.differing_addresses()
    pointers = NativePointers(process)
    members = member_changes(comparison, differing, pointers, against_image=against_image)
    load = None
    if against_image:
        differing, load = _set_load_apart(comparison, differing, members)

    object_rows = index.image.objects.rows_holding(differing)
    member_rows = members.rows_holding(differing)
    in_object, in_method = object_rows >= 0, member_rows >= 0
    bytes_by_page = np.bincount(index.table.pages_at(differing), minlength=len(index.table))
    states = page_states(mapped, reference, bytes_by_page > 0, is_own_past=against == BEFORE)
    measured = _with_false_dirty(
        index,
        states,
        differing,
        distinct(object_rows[in_object]),
        distinct(members.method_rows[member_rows[in_method]]),
    )
    totals, components, unavailable = summarize(index, measured, against_image=against_image)
    reader = ChangeReader(comparison, pointers, against_zygote=against == ZYGOTE)
    return ProcessReport(
        pid=process.pid,
        name=process.name,
        age_seconds=process.age_seconds,
        image=index.image.id,
        against=against,
        zygote_pid=process.zygote.pid if process.zygote else None,
        image_begin=mapped.begins[0],
        totals=totals,
        unavailable=unavailable,
        components=components,
        objects=reader.objects(differing[in_object], object_rows[in_object]),
        methods=reader.methods(differing[in_method], member_rows[in_method], members),
        tables=reader.tables(differing[~in_object & ~in_method]),
        pages=_list_pages(comparison, states, bytes_by_page, against_image),
        load=load,
        maybe_private_pages=None
        if states.maybe_private is None
        else int(states.maybe_private.sum()),
        census=Census(
            index.population,
            measured.dirty_objects,
            measured.false_dirty_objects,
            measured.false_dirty_methods,
        ),
    )


def _set_load_apart(
    comparison: PageDiff, differing: Ints, members: MemberChanges
) -> tuple[Ints, Metrics]:
    """The differing addresses that are not the loader's, and the metrics of those that are."""
    index = comparison.index
    member_is_load = members.causes == CAUSES.index(Cause.LOAD)
    member_rows = members.rows_holding(differing)
    is_load: Flags = member_rows >= 0
    is_load[is_load] = member_is_load[member_rows[is_load]]
    elsewhere = differing[member_rows < 0]
    loaded_elsewhere = rewritten_at_load(comparison, elsewhere)
    is_load[member_rows < 0] = loaded_elsewhere

    pages = index.table.pages_at(differing)
    touched = distinct(pages[is_load])
    object_rows = index.image.objects.rows_holding(elsewhere[loaded_elsewhere])
    return differing[~is_load], {
        "dirty_objects": len(distinct(object_rows[object_rows >= 0])),
        "differing_bytes": int(is_load.sum()),
        "touched_pages": len(touched),
        "sole_pages": int((rows_of(pages[~is_load], touched) < 0).sum()),
        "dirty_methods": len(distinct(members.method_rows[member_is_load])),
    }


def _with_false_dirty(
    index: ImageIndex, states: PageStates, differing: Ints, objects: Ints, methods: Ints
) -> ImageDifferences:
    if states.dirty is None:
        return ImageDifferences(states, differing, objects, methods, None, None)
    pages = np.flatnonzero(states.dirty)
    touching_objects, touching_methods = (
        index.objects.on_pages(pages),
        index.methods.on_pages(pages),
    )
    return ImageDifferences(
        states,
        differing,
        objects,
        methods,
        touching_objects[rows_of(objects, touching_objects) < 0],
        touching_methods[rows_of(methods, touching_methods) < 0],
    )


def _list_pages(
    comparison: PageDiff, states: PageStates, bytes_by_page: Ints, against_image: bool
) -> list[DirtyPage]:
    index = comparison.index
    pages = np.flatnonzero(states.differing if states.dirty is None else states.dirty)
    addresses = index.table.addresses[pages]
    private, swapped = (
        np.zeros(len(pages), np.bool_) if flags is None else flags[pages]
        for flags in (states.private, states.swapped)
    )
    # Relocating or inflating an image copies every page, so no object is to blame.
    is_compressed = index.image.components[0].is_compressed
    has_suspects = not (against_image and (comparison.relocation.moves_anything or is_compressed))
    listed = []
    for page, address, live, section, count, is_private, is_swapped in zip(
        pages.tolist(),
        addresses.tolist(),
        comparison.relocation.to_live(addresses).tolist(),
        index.page_sections[pages].tolist(),
        bytes_by_page[pages].tolist(),
        private.tolist(),
        swapped.tolist(),
        strict=True,
    ):
        state = "differing" if states.dirty is None else "dirty" if count else "false_dirty"
        component, section_name = index.section_components[section], index.section_names[section]
        entry = DirtyPage(page, live, component, section_name, state, count, is_private, is_swapped)
        if has_suspects and not count:
            entry.suspects = index.suspects.among(index.objects.on_page(page), live - address)
        listed.append(entry)
    return listed
