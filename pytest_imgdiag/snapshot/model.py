"""What was read from a target. Every later step is a pure function of it."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from enum import IntEnum
from typing import Any, NamedTuple

import numpy as np

from pytest_imgdiag.art.image import Image
from pytest_imgdiag.art.pages import PageTable
from pytest_imgdiag.columns import Bytes, Column, Flags, Ints, expand, rows_of
from pytest_imgdiag.snapshot.pagemap import Entries, same_location
from pytest_imgdiag.stored import StoredReader

# The key of ``CapturedProcess.extras`` under which ``--heap`` stores the heap.
HEAP_EXTRA = "heap"
# The bits of a pointer that are its address: arm64 keeps a tag in the top byte.
UNTAGGED = (1 << 56) - 1
# webview_zygote, and an app's own com.example_zygote.
_CHILD_ZYGOTE_NAME = re.compile(r".*_zygote(32|64)?")


def is_child_zygote_name(name: str) -> bool:
    return bool(_CHILD_ZYGOTE_NAME.fullmatch(name))


class Mapping(NamedTuple):
    """A line of ``/proc/PID/maps``. ``name`` lacks the suffix `` (deleted)``."""

    start: int
    end: int
    permissions: str
    offset: int
    inode: int
    name: str
    deleted: bool = False


class Sharing(IntEnum):
    """Who else has a page, as seen once it was back from swap. The numbers are stored.

    Compare a column with a member's ``value``: numpy takes many times as long with the member.
    """

    # The page map's entry is all that is known.
    UNCHECKED = 0
    WITH_ZYGOTE = 1
    WITH_OTHERS = 2
    ALONE = 3


class ChangedWords(NamedTuple):
    """The 8-byte words in which a child differs from its zygote, by ascending file address."""

    addresses: Ints
    before: Column
    after: Column


@dataclass(eq=False)
class MappedImage:
    """An image as one process has it. Processes of one image share one ``table``."""

    table: PageTable
    # Each component's address in the process.
    begins: tuple[int, ...]
    # One entry per page, read before any content.
    pagemap: Entries
    # The sorted pages whose bytes are in ``content``, one to a row.
    pages: Ints
    # Those bytes, or after ``compact`` only the words of them that differ from ``base``.
    held: Bytes | ChangedWords
    # Every other page equals this one's, the zygote's, or without it the image file's.
    base: MappedImage | None = None
    # Whether the pagemap's exclusive bit can be believed: not before Linux 4.2 without kpagecount.
    knows_exclusive: bool = True
    # As ``TargetInfo.emulates_page_size``. The page map then says nothing certain of any page.
    has_emulated_pages: bool = False
    # A ``Sharing`` for each page.
    sharing: Bytes = field(init=False)
    # The pages of a zygote whose content is unknown, since reading them would have unshared them.
    unread: Flags = field(init=False)
    # An earlier capture has unshared pages, so the page map no longer shows what the process did.
    was_read_before: bool = field(init=False, default=False)

    def __post_init__(self) -> None:
        self.sharing = np.zeros(len(self.table), np.uint8)
        self.unread = np.zeros(len(self.table), np.bool_)

    @property
    def image(self) -> Image:
        return self.table.image

    @property
    def content(self) -> Bytes:
        """The bytes of ``pages``. After ``compact`` they are put together anew each time."""
        return self.read_pages(self.pages) if isinstance(self.held, ChangedWords) else self.held

    def compact(self) -> None:
        """Keep only what differs from the zygote, which is a few words of most dirty pages."""
        if self.base and not self.base.unread.any():
            self.held = self.changed_words()

    def changed_words(self) -> ChangedWords:
        if isinstance(self.held, ChangedWords):
            return self.held
        assert self.base
        theirs = self.base.read_pages(self.pages)
        before, after = (side.reshape(-1).view(np.uint64) for side in (theirs, self.held))
        positions = np.flatnonzero(before != after)
        rows, columns = np.divmod(positions, self.table.page_size // 8)
        addresses = self.table.addresses[self.pages[rows]] + columns * 8
        return ChangedWords(addresses, before[positions], after[positions])

    def keep_pages(self, is_kept: Flags) -> None:
        """Take some of ``pages`` to be the zygote's after all."""
        if isinstance(self.held, ChangedWords):
            rows = self.pages.searchsorted(self.table.pages_at(self.held.addresses))
            self.held = ChangedWords(*(column[is_kept[rows]] for column in self.held))
        else:
            self.held = self.held[is_kept]
        self.pages = self.pages[is_kept]

    @property
    def page_addresses(self) -> Ints:
        """Return each page's address in the process. ``table.addresses`` are those of the files."""
        return expand(np.array(self.begins, np.int64), self.table.counts, self.table.page_size)

    def shares_with_zygote(self) -> Flags:
        """The pages that are known to be the zygote's own, in memory or in swap."""
        checked: Flags = self.sharing == Sharing.WITH_ZYGOTE.value
        if not self.base:
            return checked
        unchecked: Flags = self.sharing == Sharing.UNCHECKED.value
        return checked | unchecked & same_location(self.pagemap, self.base.pagemap)

    def unknown_pages(self) -> Flags:
        """The pages for which ``read_pages`` and ``words`` do not give the process's content."""
        unknown = (self.base or self).unread.copy()
        unknown[self.pages] = False
        return unknown

    def read_pages(self, pages: Ints) -> Bytes:
        """The process's bytes of any pages, one to a row."""
        if isinstance(self.held, ChangedWords):
            assert self.base
            content, changed = self.base.read_pages(pages), self.held
            starts = self.table.addresses[pages]
            firsts = changed.addresses.searchsorted(starts)
            counts = changed.addresses.searchsorted(starts + self.table.page_size) - firsts
            words, rows = expand(firsts, counts), np.arange(len(pages)).repeat(counts)
            columns = (changed.addresses[words] - starts[rows]) // 8
            content.view(np.uint64)[rows, columns] = changed.after[words]
            return content
        rows = rows_of(self.pages, pages)
        if (rows >= 0).all():
            return self.held.take(rows, axis=0)
        content = self.base.read_pages(pages) if self.base else self.table.file_content(pages)
        content[rows >= 0] = self.held[rows[rows >= 0]]
        return content

    def words(self, addresses: Ints) -> Ints:
        """The u32 that the process has at each file address."""
        if isinstance(self.held, ChangedWords):
            assert self.base
            words, rows = self.base.words(addresses), rows_of(self.held.addresses, addresses & ~7)
            halves = 2 * rows + (addresses >> 2 & 1)
            words[rows >= 0] = self.held.after.view(np.uint32)[halves[rows >= 0]]
            return words
        pages = self.table.pages_at(addresses)
        rows = rows_of(self.pages, pages)
        is_own = rows >= 0
        words = np.empty_like(addresses)
        columns = (addresses - self.table.addresses[pages])[is_own] // 4
        words[is_own] = self.held.view(np.uint32)[rows[is_own], columns]
        if not is_own.all():
            read = self.base.words if self.base else self.table.file_words
            words[~is_own] = read(addresses[~is_own])
        return words


@dataclass(eq=False)
class CapturedProcess:
    pid: int
    name: str
    age_seconds: float
    # In clock ticks since boot. With the pid, it identifies the process.
    start_time: int
    boot_image: MappedImage
    # The parent that maps the same image at the same address, or the one that was named.
    zygote: CapturedProcess | None = None
    app_images: list[MappedImage] = field(default_factory=list)
    # What native pointers are resolved against, by address. A child's add to its zygote's.
    mappings: list[Mapping] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    # Optional parts, such as the heap, each in the stored form that its own module defines.
    extras: dict[str, bytes] = field(default_factory=dict, repr=False)
    # It was asked for with ``NAME=PID`` or an exact name, so the user counts on it to run.
    selected_by_name: bool = False
    # From -1000 to 1000. Android may kill a process at will while this is above 0. It is None
    # if the target did not show it, and in a snapshot of the first release.
    oom_score_adj: int | None = None
    parent_pid: int | None = None
    # The zygote's heap and LinearAlloc, on a ``SpaceTable``, and otherwise why they were not read.
    zygote_spaces: MappedImage | None = None
    zygote_spaces_fault: str | None = None
    # By kind of mapping, the private dirty pages that lie in no image and in neither of those.
    other_pages: dict[str, int] = field(default_factory=dict)
    # The kernel's count for the whole process.
    private_dirty_pages: int | None = None


class GoneProcess(NamedTuple):
    """A process of a sweep that exited, was replaced or could not be read."""

    pid: int
    name: str
    reason: str
    # False for one that still runs, and so still costs pages that nobody counted.
    has_ended: bool = False

    def to_json(self) -> dict[str, Any]:
        return self._asdict()


def stored_gone(read: StoredReader, document: Any) -> Iterator[GoneProcess]:
    """Read the processes that a stored capture lost.

    The key is required: without it, a capture that lost a process would look whole.
    """
    gone = read.key(list[GoneProcess], document, "gone")
    for process, entry in zip(gone, document["gone"], strict=True):
        # The first release stored only the reason, which it started with these words.
        ended = process.reason.startswith(("has exited", "does not exist", "has been replaced"))
        yield process if "has_ended" in entry else process._replace(has_ended=ended)


@dataclass(frozen=True)
class Conditions:
    """How a capture was made. Each of these can move the numbers."""

    paused: bool = False
    min_age_seconds: float = 0
    settled: bool = False
    collected_garbage: bool = False


@dataclass(eq=False)
class Snapshot:
    """The captured memory of some processes, with their images and zygotes."""

    target: TargetInfo
    processes: list[CapturedProcess]
    # ISO 8601, in UTC.
    captured_at: str
    gone: list[GoneProcess] = field(default_factory=list)
    conditions: Conditions = Conditions()
    warnings: list[str] = field(default_factory=list)
    # As ``Selection.is_sweep``. It is False in a snapshot of the first release.
    is_sweep: bool = False


@dataclass(frozen=True)
class TargetInfo:
    """What a snapshot records of the machine. ``name`` is ``local`` or a device's serial."""

    name: str
    page_size: int
    kernel: str
    fingerprint: str | None = None
    abi: str | None = None

    @property
    def emulates_page_size(self) -> bool:
        """Tell whether the kernel only emulates its page size.

        x86 has only 4 KiB pages, of which the emulator's kernel can pass off four as one.
        """
        return self.page_size > 4096 and (self.abi or "").startswith("x86")
