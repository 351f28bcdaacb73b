"""The most that ART can write to the objects that it owns."""

from collections import Counter
from collections.abc import Iterator

from pytest_imgdiag.dex.descriptors import JAVA_LANG_CLASS
from pytest_imgdiag.metrics.catalog import Catalog
from pytest_imgdiag.metrics.change_table import ProcessChanges
from pytest_imgdiag.metrics.findings import Change, DirtyObject
from pytest_imgdiag.metrics.listed_changes import ListedChanges
from pytest_imgdiag.metrics.process_report import ProcessWrites
from pytest_imgdiag.metrics.runtime_owned import RuntimeOwned


class RuntimeWrites(ProcessWrites):
    """An imagined process in which ART has rewritten every field that it owns, and no other."""

    def __init__(self, catalog: Catalog, page_size: int) -> None:
        self.name, self.other_bytes = "", Counter()
        self.objects = objects = list(_rewritten_objects(catalog, page_size))
        self._table = ListedChanges(objects, [], [])

    @property
    def changes(self) -> ProcessChanges:
        return ProcessChanges(self._table, 0)


def _rewritten_objects(catalog: Catalog, page_size: int) -> Iterator[DirtyObject]:
    image, classes, owned = catalog.image, catalog.image.classes, RuntimeOwned(catalog.paths)
    for address in sorted({*owned.fields_by_object, *owned.queues}):
        klass, offset = image.memory.word(address), address - image.begin
        is_class = classes.name(klass) == JAVA_LANG_CLASS
        statics = classes.static_fields(address) if is_class else ()
        changes = [
            Change(
                field.qualified_name,
                type="",
                before=None,
                after=None,
                cause="",
                offset=field.offset,
                differing_offsets=list(range(field.offset, field.offset + field.size)),
                page=(offset + field.offset) // page_size,
                runtime_owned=True,
            )
            for field in (*classes.instance_fields(klass), *statics)
            if owned.owns(address, field.name)
        ]
        size = int(image.objects.sizes[image.objects.row_at(address)])
        path, represents = catalog.paths.path(address), classes.name(address) if is_class else None
        if changes:
            yield DirtyObject(
                classes.name(klass), address, offset, "", size, path, changes, represents
            )
