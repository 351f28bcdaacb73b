"""A summary for a pull request or ``GITHUB_STEP_SUMMARY``, gravest first and of bounded size."""

import html
import re
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from pytest_imgdiag.budgets.rules import NEW
from pytest_imgdiag.budgets.verdict import Outcome, Verdict
from pytest_imgdiag.metrics.candidates import describe_candidates
from pytest_imgdiag.metrics.device_wide import summed_totals
from pytest_imgdiag.metrics.process_report import ProcessReport
from pytest_imgdiag.metrics.report import Report
from pytest_imgdiag.metrics.stacks import describe_writer, nearest_to_app_first
from pytest_imgdiag.reports import rankings, verdicts, wording
from pytest_imgdiag.reports.rankings import Ranking
from pytest_imgdiag.reports.request import RenderRequest
from pytest_imgdiag.reports.space_summary import space_summary
from pytest_imgdiag.table import cell_text
from pytest_imgdiag.text import and_more, printable, with_pid


class _MarkdownLimits(NamedTuple):
    size: int
    # Of a table or a list.
    rows: int
    verdicts: int
    # The verdicts that come with their further lines.
    explained: int


# GitHub refuses a comment over 65,536 characters, and a step summary over 1 MiB.
_COMMENT = _MarkdownLimits(size=60_000, rows=10, verdicts=40, explained=5)
_STEP_SUMMARY = _MarkdownLimits(size=1_000_000, rows=200, verdicts=500, explained=100)
_MAX_LINE = 400
_MAX_EXPLANATION = 6000
_CUT = "*The rest is cut to fit. The HTML and JSON reports are complete.*"


def render(request: RenderRequest) -> str:
    caps = _STEP_SUMMARY if request.detail else _COMMENT
    blocks, room = [], caps.size - len(_CUT) - 1
    for block in filter(None, _blocks(request, caps)):
        room -= len(block.encode()) + 2
        if room < 0:
            blocks.append(_CUT)
            break
        blocks.append(block)
    return "\n\n".join(blocks) + "\n"


def _blocks(request: RenderRequest, caps: _MarkdownLimits) -> Iterator[str]:
    if request.verdicts:
        yield f"## Dirty pages: {verdicts.overall(request.verdicts).lower()}"
        yield f"{verdicts.tally(request.verdicts)}."
        yield _warnings(verdicts.warnings(request.verdicts), caps)
        yield from _verdicts(request.verdicts, caps)
        yield _warnings(verdicts.notes(request.verdicts), caps, "Note")
    else:
        yield "## Dirty pages"
    for label, report in wording.labelled(request.reports).items():
        yield f"### {_code(label)}"
        yield _code(wording.describe_target(report))
        yield _warnings(wording.describe_problems(report), caps)
        has_spaces = any(process.runtime for process in report.processes)
        if has_spaces:
            yield _preformatted(space_summary(report, report.processes))
        # Rankings are of all writes, and would bury the new ones under the accepted.
        if request.detail or not any(map(_fails_on_what_is_new, request.verdicts)):
            yield "The figures below are of all three spaces together." * has_spaces
            yield from _measurements(report.runtime, request.zygotes_of(report), request, caps)
        else:
            summary = "; ".join(rankings.summary(summed_totals(report)))
            yield f"In the boot image: {summary}."


def _fails_on_what_is_new(verdict: Verdict) -> bool:
    is_about_new = verdict.subject.section == NEW or verdict.limit.growth is not None
    return verdict.outcome is Outcome.FAILED and is_about_new


def _verdicts(judged: Sequence[Verdict], caps: _MarkdownLimits) -> Iterator[str]:
    with_target = verdicts.spans_targets(judged)
    listed = verdicts.alerts(judged)
    for where, lines in verdicts.blamed(judged):
        yield f"**Culprits**{' ' + _code(where.strip()) if where else ''}:"
        yield _preformatted(lines)
    for rank, alert in enumerate(listed[: caps.verdicts]):
        verdict = alert.verdict
        target = f" on {_code(verdict.target)}" if with_target and verdict.target else ""
        place = f", set at {_code(alert.location)}" if alert.location else ""
        yield f"**{verdict.outcome.name}**{target}: {_code(alert.headline)}{place}"
        if alert.lines and rank < caps.explained:
            yield _preformatted(alert.lines)
    yield from and_more(len(listed) - caps.verdicts, "... ")
    if commands := verdicts.remedies(judged):
        yield _preformatted(verdicts.TO_ACCEPT + command for command in commands)


def _preformatted(lines: Iterable[str]) -> str:
    text = _clipped("\n".join(map(printable, lines)), _MAX_EXPLANATION)
    return f"<pre>\n{html.escape(text, quote=False)}\n</pre>"


def _measurements(
    report: Report, zygotes: Sequence[ProcessReport], request: RenderRequest, caps: _MarkdownLimits
) -> Iterator[str]:
    several = len(report.processes) > 1
    if several:
        yield f"{rankings.device_summary(report)}."
        yield from (_table(ranking, caps) for ranking in rankings.of_device(report))
    yield _table(rankings.of_callers(report), caps)
    if not request.verdicts:
        yield from _writers(report, request, caps)
        yield from _candidates(report, request, caps)
    for process in [*([] if several else report.processes), *zygotes]:
        summary = "; ".join(rankings.summary(process.totals))
        yield f"{_code(wording.describe_process(process))}: {_code(summary)}"
        yield from (_table(ranking, caps) for ranking in rankings.of_process(process))


def _writers(report: Report, request: RenderRequest, caps: _MarkdownLimits) -> Iterator[str]:
    """List the first writes of the worst process. Verdicts show them with their culprits."""
    for process in wording.worst_processes(report)[:1]:
        pages = nearest_to_app_first(p for p in process.pages if p.writer and p.writer.by)
        if pages:
            yield f"First writes in {_code(with_pid(process.name, process.pid))}:"
            shown = [describe_writer(page, whole=request.detail) for page in pages[: caps.rows]]
            yield _preformatted(line for lines in shown for line in lines)
            yield from and_more(len(pages) - caps.rows, "... ")


def _candidates(report: Report, request: RenderRequest, caps: _MarkdownLimits) -> Iterator[str]:
    """List the candidates for the worst fields of the worst process."""
    for process in wording.worst_processes(report)[:1]:
        lines = []
        for field in list(process.fields)[: caps.rows]:
            writes = process.writes_by_field[field]
            if found := describe_candidates(process, writes, whole=request.detail):
                lines += [field, *(f"  {line}" for line in found)]
        if lines:
            yield f"Candidates for the fields of {_code(with_pid(process.name, process.pid))}:"
            yield _preformatted(lines)


def _warnings(warnings: Sequence[str], caps: _MarkdownLimits, kind: str = "Warning") -> str:
    lines = [f"{kind}: {_code(warning)}" for warning in warnings[: caps.rows]]
    lines += and_more(len(warnings) - caps.rows, "... ")
    return "\n".join(f"- {line}" for line in lines)


def _table(ranking: Ranking, caps: _MarkdownLimits) -> str:
    if not ranking.rows:
        return ""
    *figure_headers, name_header = ranking.headers
    lines = [_row([name_header, *figure_headers]), _row([":--", *["--:"] * len(figure_headers)])]
    for *figures, name in ranking.rows[: caps.rows]:
        lines.append(_row([_code(str(name)), *map(cell_text, figures)]))
    return "\n\n".join(["\n".join(lines), *and_more(len(ranking.rows) - caps.rows, "... ")])


def _row(cells: Iterable[str]) -> str:
    return f"| {' | '.join(cells)} |"


def _clipped(text: str, length: int) -> str:
    return text if len(text) <= length else f"{text[:length]}..."


def _code(text: str) -> str:
    """Text as code, in which GitHub makes no link, mention or markup."""
    text = _clipped(printable(text), _MAX_LINE)
    if text and not re.search(r"[`|<>]", text):
        return f"`{text}`"
    # A code span cannot hold these in every place, so they become character references.
    escaped = re.sub(
        r"[`|<>&\\*~$!\[\]]|(?<![^\W_])_|_(?![^\W_])", lambda found: f"&#{ord(found[0])};", text
    )
    return f"<code>{escaped}</code>"
