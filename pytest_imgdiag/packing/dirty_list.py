"""A finished list, and what it is expected to save."""

from dataclasses import dataclass

from pytest_imgdiag.metrics.process_report import ProcessReport
from pytest_imgdiag.packing.candidates import Reason
from pytest_imgdiag.packing.grammar import Grammar
from pytest_imgdiag.packing.prediction import Prediction


@dataclass(frozen=True)
class ListedObject:
    """An object as people know it."""

    # Its class, or ``java.lang.Class<X>``.
    class_name: str
    path: str | None
    component: str
    size: int
    reason: Reason
    # How many processes write to it, or may have.
    processes: int


@dataclass(frozen=True)
class ListEntry:
    item: ListedObject
    line: str
    # ``None`` for a line without one.
    sort_key: int | None
    # Its path starts at a class of the ART module, which keeps a list of its own.
    is_of_art_module: bool


@dataclass(frozen=True)
class Omission:
    """An object that is worth listing, but that no line can move."""

    item: ListedObject
    obstacle: str


@dataclass(frozen=True)
class Outlook:
    process: ProcessReport
    # Now, and the median of the trials. Both are ``None`` without frame numbers.
    dirty_pages: int | None
    expected_pages: int | None


@dataclass(frozen=True)
class DirtyList:
    grammar: Grammar
    entries: list[ListEntry]
    omissions: list[Omission]
    outlooks: list[Outlook]
    # Summed over the processes. Both are ``None`` if a process's dirty pages are unknown.
    dirty_pages: int | None
    prediction: Prediction | None
    warnings: list[str]
    # Processes that ran again on a later build. Their writes count, and their pages do not.
    earlier_runs: int

    @property
    def text(self) -> str:
        """The file for ``dex2oat --dirty-image-objects``."""
        return "".join(f"{entry.line}\n" for entry in self.entries)

    def text_of_part(self, *, art_module: bool) -> str:
        """The ART module's file or the framework's. dex2oat sorts the keys of both together."""
        return "".join(f"{e.line}\n" for e in self.entries if e.is_of_art_module == art_module)
