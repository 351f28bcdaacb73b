"""The one screen of a report: how much is dirty, whose it is, and what to do next."""

from collections.abc import Iterator, Sequence

from pytest_imgdiag.advice.worth import best_actions
from pytest_imgdiag.metrics.device_wide import caller_costs, group_costs, summed_totals
from pytest_imgdiag.metrics.holders import costliest_holders
from pytest_imgdiag.metrics.process_report import ProcessReport
from pytest_imgdiag.metrics.report import Report
from pytest_imgdiag.reports import rankings, wording
from pytest_imgdiag.reports.action_table import action_ranking
from pytest_imgdiag.reports.rankings import Ranking
from pytest_imgdiag.reports.space_summary import space_summary
from pytest_imgdiag.table import table
from pytest_imgdiag.text import and_more, byte_size, capped, counted, with_pid

_HOLDERS, _ROWS = 5, 3
_MORE = "Run `imgdiag advise` for all actions, or add --detail for every process and write."


def overview(report: Report, zygotes: Sequence[ProcessReport]) -> Iterator[list[str]]:
    """Blocks of lines."""
    yield [*_how_much(report), *(_in_one_line(wording.describe_process(z), z) for z in zygotes)]
    yield [*_holders(report.runtime), *_groups(report.runtime)]
    yield [*_table(action_ranking(best_actions(report, _ROWS), "What next")), _MORE]


def _how_much(report: Report) -> Iterator[str]:
    spaces = [f"  {line}" for line in space_summary(report, report.processes)]
    # The figures that follow are of that space alone.
    of_image = "Boot image: " if any(process.runtime for process in report.processes) else ""
    if len(report.processes) == 1:
        (process,) = report.processes
        yield wording.describe_process(process)
        pages, *others = rankings.summary(process.totals)
        yield from (*spaces, f"  {of_image}{pages}", *(f"  {line}" for line in others))
        for name, app_image in process.app_images.items():
            yield _in_one_line(f"App image {name} against its file", app_image)
    elif report.processes:
        pages, content = rankings.summary(summed_totals(report))
        together = f"{counted(len(report.processes), 'process', 'processes')} together:"
        if of_image and spaces:
            yield from (f"{together} {spaces[0].lstrip()}", *spaces[1:], f"  {of_image}{pages}")
        else:
            yield from (f"{together} {pages}", *spaces)
        yield f"  {content}"
        worst = [
            f"{with_pid(process.name, process.pid)} {_dirty(process)}"
            for process in wording.worst_processes(report.runtime)
        ]
        yield f"  Worst: {', '.join(capped(worst, _ROWS))}"


def _in_one_line(title: str, process: ProcessReport) -> str:
    return f"{title}: {_dirty(process)} dirty"


def _dirty(process: ProcessReport) -> str:
    size = process.totals["dirty_bytes"]
    return "an unknown amount" if size is None else byte_size(size)


def _holders(report: Report) -> list[str]:
    costs, left_out = costliest_holders([each.changes for each in report.processes], _HOLDERS)
    headers, rows = rankings.of_holders(report, costs, "Holder")
    more = and_more(left_out + len(rows) - _HOLDERS, "  ... ")
    return [*_table(Ranking(headers, rows[:_HOLDERS])), *more]


def _groups(report: Report) -> Iterator[str]:
    page_size = report.target.page_size
    sizes = {
        f"{kind.title()}s": {
            name: cost.touched_pages * page_size
            for name, cost in group_costs(report.processes, kind).items()
            if not cost.runtime_owned
        }
        for kind in ("package", "jar")
    }
    sizes["First to write"] = {
        n: int(c["dirty_bytes"] or 0) for n, c in caller_costs(report).items()
    }
    for title, by_name in sizes.items():
        if items := [f"{name} {byte_size(size)}" for name, size in by_name.items()]:
            yield f"  {title}: {', '.join(capped(items, _ROWS))}"


def _table(ranking: Ranking) -> list[str]:
    return table(*ranking, align=ranking.align, indent="  ") if ranking.rows else []
