"""Names the teams that answer for a verdict which did not pass."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import replace

from pytest_imgdiag.budgets.judging.culprits import Explainer
from pytest_imgdiag.budgets.judging.judge import Judgement
from pytest_imgdiag.budgets.owners import Owners
from pytest_imgdiag.budgets.rules import NAMING_SECTIONS
from pytest_imgdiag.budgets.verdict import Outcome, Reading, Verdict
from pytest_imgdiag.metrics.findings import Holder
from pytest_imgdiag.metrics.process_report import ProcessReport
from pytest_imgdiag.metrics.report import Report
from pytest_imgdiag.text import capped, counted, printable

_IN_HEADLINE = 3


def with_owners(
    verdict: Verdict, judgement: Judgement, explainer: Explainer | None, report: Report | None
) -> Verdict:
    """Those of the culprits' holders, by their pages. Failing that, those of the rule's name."""
    owners = judgement.rule.owners
    if owners is None or verdict.outcome in (Outcome.PASSED, Outcome.SKIPPED):
        return verdict
    pages = _pages_by_team(owners, judgement, explainer, report) if explainer and report else {}
    teams = [printable(team) for team in pages if team]
    lines = verdict.details.splitlines()
    if teams and len(pages) > 1:
        shares = (f"{team or 'no owner'} {counted(n, 'page')}" for team, n in pages.items())
        lines.insert(0, printable(f"  by owner: {', '.join(shares)}"))
    if (reader := judgement.rule.figure_reader) and judgement.readings:
        teams = _teams_by_share(owners, reader.holders())
    if not teams:
        section, name, *_ = verdict.subject
        is_named = section in NAMING_SECTIONS or not judgement.rule.needs_process
        teams = list(map(printable, owners.of_name(name if is_named else "")))
    if not teams:
        return verdict
    named = f"owner{'s' * (len(teams) > 1)}: {', '.join(capped(teams, _IN_HEADLINE))}"
    headline = f"{verdict.headline}; {named}"
    return replace(verdict, headline=headline, details="\n".join(lines), owners=teams)


def _teams_by_share(owners: Owners, holders: Counter[Holder]) -> list[str]:
    shares = Counter[str]()
    for holder, share in holders.items():
        shares.update(dict.fromkeys(owners.of_holder(holder), share))
    return [printable(team) for team, _ in shares.most_common()]


def _pages_by_team(
    owners: Owners, judgement: Judgement, explainer: Explainer, report: Report
) -> dict[str | None, int]:
    pages: defaultdict[str | None, set[tuple[int, int]]] = defaultdict(set)
    for reading, process in _over(judgement, report):
        for holder, found in explainer.pages_by_holder(judgement.rule, reading, process).items():
            for team in owners.of_holder(holder) or (None,):
                pages[team].update((process.pid, page) for page in found)
    return {team: len(pages[team]) for team in sorted(pages, key=lambda team: -len(pages[team]))}


def _over(judgement: Judgement, report: Report) -> Iterator[tuple[Reading, ProcessReport]]:
    """The processes that are over the limit, or all that add to a sum which is."""
    for reading, process in judgement.readings:
        if reading.outcome is Outcome.PASSED:
            continue
        if process is not None:
            yield reading, process
        else:
            pids = {share.pid for share in judgement.shares}
            yield from ((reading, each) for each in report.processes if each.pid in pids)
