"""Finds the pages of what a verdict blames, so that a report can lead to them."""

from collections.abc import Iterable, Iterator, Mapping, Sequence

from pytest_imgdiag.budgets.verdict import Culprit
from pytest_imgdiag.grouping import grouped
from pytest_imgdiag.metrics.findings import DirtyPage, TableChange
from pytest_imgdiag.metrics.process_report import ProcessReport, Write
from pytest_imgdiag.metrics.stacks import nearest_to_app_first
from pytest_imgdiag.text import and_more, printable


def locate(
    process: ProcessReport,
    cap: int | None,
    writes: Mapping[str, Sequence[Write]] | None = None,
    tables: Iterable[TableChange] = (),
    pages: Iterable[DirtyPage] = (),
) -> list[Culprit]:
    """Named groups of writes, then ART's tables, then pages on which no change can be seen."""
    culprits = list(_each(process.pid, writes or {}, tables, pages))
    shown = culprits[:cap]
    rest = culprits[len(shown) :]
    return shown + [together(name, rest) for name in and_more(len(rest))]


def together(name: str, culprits: Sequence[Culprit]) -> Culprit:
    """Several of one process as one."""
    pages = (page for culprit in culprits for page in culprit.pages)
    addresses = (address for culprit in culprits for address in culprit.addresses)
    fields = (field for culprit in culprits for field in culprit.fields)
    return _culprit(culprits[0].pid, name, pages, addresses, fields)


def _each(
    pid: int,
    writes: Mapping[str, Sequence[Write]],
    tables: Iterable[TableChange],
    pages: Iterable[DirtyPage],
) -> Iterator[Culprit]:
    for name, group in writes.items():
        addresses = (owner.address for owner, _ in group)
        fields = (change.field for _, change in group)
        yield _culprit(pid, name, (change.page for _, change in group), addresses, fields)
    for name, found in grouped((f"{t.cause} in {t.section}", t.page) for t in tables).items():
        yield _culprit(pid, name, found)
    for page in nearest_to_app_first(pages):
        yield _culprit(pid, f"page {page.page}", [page.page])


def _culprit(
    pid: int,
    name: str,
    pages: Iterable[int],
    addresses: Iterable[int] = (),
    fields: Iterable[str] = (),
) -> Culprit:
    return Culprit(
        pid,
        printable(name),
        [*dict.fromkeys(pages)],
        [*dict.fromkeys(addresses)],
        [*dict.fromkeys(fields)],
    )
