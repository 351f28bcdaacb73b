"""Saves and loads snapshots. docs/reference/snapshots.md specifies the format."""

import os
from collections.abc import Iterable
from dataclasses import asdict, replace
from typing import TypeVar

import numpy as np

from pytest_imgdiag.art.address_space import MAX_PAGE_SIZE
from pytest_imgdiag.art.component import Component, read_component
from pytest_imgdiag.art.header import MIN_ALIGNMENT, read_header
from pytest_imgdiag.art.image import Image
from pytest_imgdiag.art.loading.app_image import open_app_image
from pytest_imgdiag.art.pages import PageTable
from pytest_imgdiag.dex.names import DexNames
from pytest_imgdiag.errors import ImgdiagError, require_argument
from pytest_imgdiag.files import StrPath
from pytest_imgdiag.snapshot.archive import ArchiveError, ArchiveReader, ArchiveWriter
from pytest_imgdiag.snapshot.model import (
    CapturedProcess,
    MappedImage,
    Sharing,
    Snapshot,
    TargetInfo,
    stored_gone,
)
from pytest_imgdiag.snapshot.pagemap import ENTRY_SIZE
from pytest_imgdiag.snapshot.spaces import SpaceBounds, SpaceTable
from pytest_imgdiag.stored import Json, StoredReader

T = TypeVar("T")

# No other number in a manifest is negative, and none is wider than 64 bits.
_read_oom_score_adj = StoredReader(range(-1000, 1001))
_read = StoredReader(range(2**64))


def save_snapshot(snapshot: Snapshot, path: StrPath) -> None:
    """Write a snapshot to one file, atomically."""
    require_argument("snapshot", snapshot, Snapshot, "a Snapshot, as capture() gives")
    require_argument("path", path, str | bytes | os.PathLike, "a path")
    archive = ArchiveWriter()
    archive.save(_Encoder(archive).snapshot(snapshot), path)


def load_snapshot(path: StrPath) -> Snapshot:
    """Read a snapshot file. One that is damaged or truncated raises ``BadFileError``."""
    require_argument("path", path, str | bytes | os.PathLike, "a path")
    archive = ArchiveReader(path)
    manifest = archive.manifest()
    try:
        return _Decoder(archive).snapshot(manifest)
    except (AttributeError, LookupError, TypeError, ValueError) as error:
        raise archive.damage(f"its manifest is invalid ({error})") from error
    except ArchiveError:
        raise
    except ImgdiagError as error:
        raise archive.damage(str(error)) from error


class _Encoder:
    """Lists each image and process once, after those that it refers to."""

    def __init__(self, archive: ArchiveWriter) -> None:
        self._archive = archive
        self._images: list[Json] = []
        self._image_rows: dict[PageTable, int] = {}
        self._mapped: list[Json] = []
        self._mapped_rows: dict[MappedImage, int] = {}
        self._space_tables: list[Json] = []
        self._space_table_rows: dict[PageTable, int] = {}
        self._processes: list[Json] = []
        self._process_rows: dict[CapturedProcess, int] = {}

    def snapshot(self, snapshot: Snapshot) -> Json:
        return {
            "target": asdict(snapshot.target),
            "captured_at": snapshot.captured_at,
            "conditions": asdict(snapshot.conditions),
            "gone": [process.to_json() for process in snapshot.gone],
            "warnings": snapshot.warnings,
            "is_sweep": snapshot.is_sweep,
            "selected": [self._process(process) for process in snapshot.processes],
            "images": self._images,
            "mapped_images": self._mapped,
            "space_tables": self._space_tables,
            "processes": self._processes,
        }

    def _process(self, process: CapturedProcess) -> int:
        if process not in self._process_rows:
            boot = process.boot_image.table
            entry = {
                "pid": process.pid,
                "name": process.name,
                "age_seconds": process.age_seconds,
                "start_time": process.start_time,
                "selected_by_name": process.selected_by_name,
                "oom_score_adj": process.oom_score_adj,
                "zygote": self._process(process.zygote) if process.zygote else None,
                "boot_image": self._mapped_image(process.boot_image, None),
                "app_images": [self._mapped_image(app, boot) for app in process.app_images],
                "parent_pid": process.parent_pid,
                "zygote_spaces": process.zygote_spaces and self._spaces(process.zygote_spaces),
                "zygote_spaces_fault": process.zygote_spaces_fault,
                "other_pages": process.other_pages,
                "private_dirty_pages": process.private_dirty_pages,
                "mappings": process.mappings,
                "warnings": process.warnings,
                "extras": {name: self._archive.add(data) for name, data in process.extras.items()},
            }
            self._process_rows[process] = len(self._processes)
            self._processes.append(entry)
        return self._process_rows[process]

    def _mapped_image(self, mapped: MappedImage, boot: PageTable | None) -> int:
        if mapped not in self._mapped_rows:
            base = mapped.base
            entry = {
                "image": self._image(mapped.table, boot),
                "base": self._mapped_image(base, boot) if base else None,
                "begins": mapped.begins,
                **self._pages(mapped),
            }
            if mapped.unread.any():
                entry["unread"] = self._archive.add(mapped.unread.tobytes())
            if mapped.was_read_before:
                entry["was_read_before"] = True
            self._mapped_rows[mapped] = len(self._mapped)
            self._mapped.append(entry)
        return self._mapped_rows[mapped]

    def _pages(self, mapped: MappedImage) -> Json:
        base = mapped.base
        held = np.zeros(len(mapped.table), np.bool_)
        held[mapped.pages] = True
        reference = (base.read_pages if base else mapped.table.file_content)(mapped.pages)
        difference = mapped.content.view("<u4") - reference.view("<u4")
        entries = mapped.pagemap ^ base.pagemap if base else mapped.pagemap
        entry = {
            "knows_exclusive": mapped.knows_exclusive,
            "pagemap": self._archive.add(entries.tobytes()),
            "pages": self._archive.add(held.tobytes()),
            "content": self._archive.add(difference.tobytes()),
        }
        if mapped.sharing.any():
            entry["sharing"] = self._archive.add(mapped.sharing.tobytes())
        return entry

    def _spaces(self, mapped: MappedImage) -> Json:
        table, add = mapped.table, self._archive.add
        assert isinstance(table, SpaceTable)
        if table not in self._space_table_rows:
            names = {at: add(names.to_bytes()) for at, names in table.dex_names.items()}
            self._space_table_rows[table] = len(self._space_tables)
            self._space_tables.append({**vars(table.bounds), "dex_names": names})
        return {"table": self._space_table_rows[table], **self._pages(mapped)}

    def _image(self, table: PageTable, boot: PageTable | None) -> int:
        if table not in self._image_rows:
            add, image = self._archive.add, table.image
            self._archive.charge(_loaded_size(image.components))
            entry = {
                "boot": None if boot is None else self._image(boot, None),
                "abi": image.abi,
                "components": [
                    {"path": part.path, "compiler_filter": part.compiler_filter}
                    | (
                        {"header": add(part.header.raw)}
                        if part.file is None
                        else {"file": add(part.file)}
                    )
                    for part in image.components
                ],
                "dex_names": {at: add(names.to_bytes()) for at, names in image.dex_names.items()},
            }
            self._image_rows[table] = len(self._images)
            self._images.append(entry)
        return self._image_rows[table]


class _Decoder:
    """Reads a manifest without trusting it, and passes over keys that it does not know."""

    def __init__(self, archive: ArchiveReader) -> None:
        self._archive = archive
        self._tables: list[PageTable] = []
        self._mapped: list[MappedImage] = []
        self._space_tables: dict[tuple[int, PageTable], SpaceTable] = {}
        self._processes: list[CapturedProcess] = []

    def snapshot(self, manifest: Json) -> Snapshot:
        target = _read.record(TargetInfo, manifest["target"])
        page_size = target.page_size
        _require(
            MIN_ALIGNMENT <= page_size <= MAX_PAGE_SIZE and page_size.bit_count() == 1, "page size"
        )
        for entry in manifest["images"]:
            self._tables.append(PageTable(self._image(entry), page_size))
        for entry in manifest["mapped_images"]:
            self._mapped.append(self._mapped_image(entry, target))
        for entry in manifest["processes"]:
            process = self._process(entry)
            if spaces := entry.get("zygote_spaces"):
                process.zygote_spaces = self._spaces(spaces, manifest, process, target)
            self._processes.append(process)
        selected = [_row(self._processes, row) for row in manifest["selected"]]
        _require(len(set(selected)) == len(selected) > 0, "selection")
        gone = list(stored_gone(_read, manifest))
        return _read.record(Snapshot, manifest, target=target, processes=selected, gone=gone)

    def _image(self, entry: Json) -> Image:
        components = [self._component(part) for part in entry["components"]]
        self._archive.charge(_loaded_size(components))
        if entry["boot"] is None:
            image = Image(components, abi=_read.key(str | None, entry, "abi"))
        else:
            (component,) = components
            boot = _row(self._tables, entry["boot"]).image
            _require(boot.boot is None and component.file is not None, "app image")
            image = open_app_image(component, boot)
        for location, member in entry["dex_names"].items():
            image.dex_names[location] = DexNames.from_bytes(self._member(member), location)
        return image

    def _component(self, entry: Json) -> Component:
        path = _read.key(str, entry, "path")
        if "file" in entry:
            component = read_component(path, self._member(entry["file"]))
        else:
            component = Component(path, read_header(self._member(entry["header"]), path), None)
        name = _read.value(str | None, entry.get("compiler_filter"), "compiler_filter")
        return replace(component, compiler_filter=name)

    def _mapped_image(self, entry: Json, target: TargetInfo) -> MappedImage:
        table = _row(self._tables, entry["image"])
        base = None if entry["base"] is None else _row(self._mapped, entry["base"])
        begins = tuple(_read.key(list[int], entry, "begins"))
        _require(len(begins) == len(table.counts) and max(begins) < 2**32, "addresses")
        _require(
            base is None or (base.table, base.begins, base.base) == (table, begins, None), "base"
        )
        return self._pages(entry, table, begins, base, target)

    def _spaces(
        self, entry: Json, manifest: Json, process: CapturedProcess, target: TargetInfo
    ) -> MappedImage:
        key = row, boot = _read.key(int, entry, "table"), process.boot_image.table
        if key not in self._space_tables:
            stored = manifest["space_tables"][row]
            table = self._space_tables[key] = SpaceTable(boot, _read.record(SpaceBounds, stored))
            self._archive.charge(len(table) * table.page_size)
            for location, member in stored["dex_names"].items():
                table.dex_names[location] = DexNames.from_bytes(self._member(member), location)
        table = self._space_tables[key]
        base = process.zygote.zygote_spaces if process.zygote else None
        _require(not process.zygote or (base and base.table is table and not base.base), "spaces")
        return self._pages(entry, table, table.begins, base, target)

    def _pages(
        self,
        entry: Json,
        table: PageTable,
        begins: tuple[int, ...],
        base: MappedImage | None,
        target: TargetInfo,
    ) -> MappedImage:
        entries = np.frombuffer(self._member(entry["pagemap"], len(table) * ENTRY_SIZE), "<u8")
        pages = np.flatnonzero(np.frombuffer(self._member(entry["pages"], len(table)), np.uint8))
        difference = self._member(entry["content"], len(pages) * table.page_size)
        content = (base.read_pages if base else table.file_content)(pages)
        words = content.reshape(-1).view("<u4")
        words += np.frombuffer(difference, "<u4")
        entries = entries ^ base.pagemap if base else entries.copy()
        knows_exclusive = _read.key(bool, entry, "knows_exclusive")
        mapped = MappedImage(
            table, begins, entries, pages, content, base, knows_exclusive, target.emulates_page_size
        )
        if "sharing" in entry:
            mapped.sharing[:] = np.frombuffer(self._member(entry["sharing"], len(table)), np.uint8)
            _require(mapped.sharing.max(initial=0) <= max(Sharing), "sharing")
        if "unread" in entry:
            mapped.unread[:] = np.frombuffer(self._member(entry["unread"], len(table)), np.uint8)
        if "was_read_before" in entry:
            mapped.was_read_before = _read.key(bool, entry, "was_read_before")
        mapped.compact()
        return mapped

    def _process(self, entry: Json) -> CapturedProcess:
        zygote = None if entry["zygote"] is None else _row(self._processes, entry["zygote"])
        boot = _row(self._mapped, entry["boot_image"])
        apps = [_row(self._mapped, row) for row in entry["app_images"]]
        _require(boot.image.boot is None and all(app.image.boot for app in apps), "images")
        _require(boot.base is (zygote.boot_image if zygote else None), "zygote")
        extras = {name: self._member(member) for name, member in entry["extras"].items()}
        return _read.record(
            CapturedProcess,
            entry,
            boot_image=boot,
            zygote=zygote,
            app_images=apps,
            extras=extras,
            zygote_spaces=None,
            oom_score_adj=_read_oom_score_adj.value(
                int | None, entry.get("oom_score_adj"), "oom_score_adj"
            ),
        )

    def _member(self, number: object, expected_size: int | None = None) -> bytes:
        return self._archive.member(_read.value(int, number, "a member"), expected_size)


def _loaded_size(components: Iterable[Component]) -> int:
    """Return the size of components in memory.

    A few bytes of header or of LZ4 can stand for a large image.
    """
    return sum(component.header.image_size for component in components)


def _row(rows: list[T], number: object) -> T:
    row: T = rows[_read.value(int, number, "an index")]
    return row


def _require(condition: object, what: str) -> None:
    if not condition:
        raise ValueError(f"wrong {what}")
