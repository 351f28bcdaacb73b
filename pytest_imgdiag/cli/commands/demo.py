"""``imgdiag demo``: the gate on a bundled recording."""

import shlex
from pathlib import Path

import click

from pytest_imgdiag.cli.output import emit, format_option, output_option
from pytest_imgdiag.reports.formats import render
from pytest_imgdiag.tools.demo import BUDGETS, SNAPSHOT, judge_demo


@click.command("demo")
@format_option("text", "json", "markdown", "html")
@output_option
def command(output_format: str, output: Path | None) -> None:
    """Gate a bundled recording, in which one process has regressed."""
    emit(_tour() if output_format == "text" else _rendered(output_format), output)


def _tour() -> str:
    snapshot, budgets = shlex.quote(SNAPSHOT.as_posix()), shlex.quote(BUDGETS.as_posix())
    return "\n\n".join(
        [
            "Two children of one zygote, recorded from ART 14, are judged by the same budgets.",
            '== The process "good" ==',
            _rendered("text", "good").rstrip(),
            '== The process "regressed", which writes a little more ==',
            _rendered("text", "regressed").rstrip(),
            "That failure is the regression being caught. Try it yourself:\n"
            f"  imgdiag report --snapshot {snapshot}\n"
            f"  pytest --imgdiag-snapshot={snapshot} --imgdiag-thresholds={budgets}\n"
            "  imgdiag demo --format html -o demo.html",
        ]
    )


def _rendered(output_format: str, *names: str) -> str:
    judgement = judge_demo(*names)
    assert judgement.report
    return render(output_format, [judgement.report], judgement.verdicts)
