"""Works out what each action gives back. A page comes back only when nothing writes to it."""

from collections import Counter
from collections.abc import Collection, Sequence

from pytest_imgdiag.advice.actions import BY_LINE, Action, ActionKind, Advice
from pytest_imgdiag.advice.preloading import Preloading
from pytest_imgdiag.advice.remedies import Remedies
from pytest_imgdiag.metrics.findings import DirtyPage
from pytest_imgdiag.metrics.names import IMAGE
from pytest_imgdiag.metrics.report import ProcessReport, Report
from pytest_imgdiag.text import counted


def advise(reports: Sequence[Report], denylist: Collection[str] = ()) -> Advice:
    """Every action but packing, whose prediction takes far longer."""
    remedies = Remedies()
    bytes_by_needs: Counter[frozenset[Action | None]] = Counter()
    for report in reports:
        preloadings = {
            key: Preloading(image.catalog.image if image.catalog else None, denylist)
            for key, image in report.images.items()
        }
        for process in report.processes:
            pages = remedies.needs(process, preloadings[process.image])
            for page, needs in zip(process.pages, pages, strict=True):
                if process.against == IMAGE and _is_copied_at_load(report, process, page):
                    needs.add(None)
                bytes_by_needs[frozenset(needs)] += report.target.page_size
            for action in filter(None, set().union(*pages)):
                action.processes += 1
    for each, size in bytes_by_needs.items():
        if None not in each:
            _credit(list(filter(None, each)), size)
    processes = [process for report in reports for process in report.processes]
    pages_without_writer = (
        page.state == "false_dirty" and not (page.writer and page.writer.effect)
        for process in processes
        for page in process.pages
    )
    warnings = []
    if count := sum(process.against == IMAGE for process in processes):
        warnings.append(
            f"{counted(count, 'process', 'processes')} measured against the image, where "
            "neither preloading nor a page that loading copies gives anything back; "
            "measure a zygote's children"
        )
    return Advice(
        ranked_actions([action for action in remedies.actions.values() if action.processes]),
        len(processes),
        sum(bytes_by_needs.values()),
        sum(pages_without_writer),
        dict(sorted(remedies.not_preloaded.items())),
        warnings,
    )


def ranked_actions(actions: Sequence[Action]) -> list[Action]:
    """By what they give back. Of equal ones, the easier comes first."""

    kinds = list(ActionKind)

    def order(action: Action) -> tuple[int, int, int, int, str]:
        ease, name = kinds.index(action.kind), action.holder and action.holder.name
        return -round(action.saved_bytes), ease, -action.sole_bytes, -action.processes, name or ""

    return sorted(actions, key=order)


def _is_copied_at_load(report: Report, process: ProcessReport, page: DirtyPage) -> bool:
    """Relocating or inflating an image copies every page, and later releases rewrite methods."""
    image = report.images[process.image]
    is_compressed = image.catalog is not None and image.catalog.image.components[0].is_compressed
    if is_compressed or process.image_begin != image.components[0].begin:
        return True
    return page.section == "ArtMethods" and bool(process.load and process.load["dirty_methods"])


def _credit(actions: list[Action], size: int) -> None:
    """Split pages between their actions. If they need a change of code, only that earns them."""
    earners = [action for action in actions if action.kind not in BY_LINE] or actions
    for action in earners:
        action.saved_bytes += size / len(earners)
    if len(actions) == 1:
        actions[0].sole_bytes += size
