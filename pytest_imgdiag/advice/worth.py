"""Works out what each action gives back. A page comes back only when nothing writes to it."""

from collections import Counter, defaultdict
from collections.abc import Collection, Sequence
from heapq import nlargest

from pytest_imgdiag.advice.actions import BY_LINE, Action, ActionKind, Advice
from pytest_imgdiag.advice.preloading import Preloading
from pytest_imgdiag.advice.remedies import ActionKey, Remedies
from pytest_imgdiag.metrics.findings import DirtyPage
from pytest_imgdiag.metrics.names import IMAGE
from pytest_imgdiag.metrics.report import ProcessReport, Report
from pytest_imgdiag.text import counted


class _Worth:
    """The figures of every action, by key. A large report has tens of thousands."""

    def __init__(self, reports: Sequence[Report], denylist: Collection[str]) -> None:
        self.remedies = Remedies()
        self.processes: Counter[ActionKey | None] = Counter()
        self.saved_bytes: defaultdict[ActionKey, float] = defaultdict(int)
        self.sole_bytes: Counter[ActionKey] = Counter()
        bytes_by_needs: Counter[frozenset[ActionKey | None]] = Counter()
        for report in reports:
            preloadings = {
                key: Preloading(image.catalog.image if image.catalog else None, denylist)
                for key, image in report.images.items()
            }
            for process in report.processes:
                pages = self.remedies.needs(process, preloadings[process.image])
                for page, needs in zip(process.pages, pages, strict=True):
                    if process.against == IMAGE and _is_copied_at_load(report, process, page):
                        needs.add(None)
                    bytes_by_needs[frozenset(needs)] += report.target.page_size
                self.processes.update(set().union(*pages))
        self.dirty_bytes = sum(bytes_by_needs.values())
        for each, size in bytes_by_needs.items():
            if None not in each:
                self._credit(list(filter(None, each)), size)

    def ranked(self, keys: set[ActionKey]) -> list[Action]:
        actions = self.remedies.actions(keys)
        for key, action in zip(keys, actions, strict=True):
            action.saved_bytes = self.saved_bytes.get(key, 0)
            action.sole_bytes = self.sole_bytes[key]
            action.processes = self.processes[key]
        return ranked_actions(actions)

    def _credit(self, keys: list[ActionKey], size: int) -> None:
        """Split pages between their actions. If they need a change of code, only that earns."""
        earners = [key for key in keys if key[0] not in BY_LINE] or keys
        saved, share = self.saved_bytes, size / len(earners)
        for key in earners:
            saved[key] += share
        if len(keys) == 1:
            self.sole_bytes[keys[0]] += size


def best_actions(report: Report, count: int) -> list[Action]:
    """The first of those that ``advise`` gives, as far as they give anything back."""
    worth = _Worth([report], ())
    # Actions are ranked by rounded bytes, so one that is a byte short may still be among them.
    least = min(nlargest(count, worth.saved_bytes.values()), default=0) - 1
    return worth.ranked({key for key, size in worth.saved_bytes.items() if size >= least})[:count]


def advise(reports: Sequence[Report], denylist: Collection[str] = ()) -> Advice:
    """Every action but packing, whose prediction takes far longer."""
    worth = _Worth(reports, denylist)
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
        worth.ranked(set(filter(None, worth.processes))),
        len(processes),
        worth.dirty_bytes,
        sum(pages_without_writer),
        dict(sorted(worth.remedies.not_preloaded.items())),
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
