"""``imgdiag check``: the gate without pytest."""

from pathlib import Path

import click

from pytest_imgdiag.budgets.verdict import exit_status
from pytest_imgdiag.cli import options
from pytest_imgdiag.cli.guard import GateCommand
from pytest_imgdiag.cli.output import complain, emit, format_option, output_option, warn_of_problems
from pytest_imgdiag.cli.target_options import target_options
from pytest_imgdiag.files import write_file
from pytest_imgdiag.reports.formats import render
from pytest_imgdiag.workflows.gate import Gate, append_step_summary
from pytest_imgdiag.workflows.targets import TargetOptions


@click.command("check", cls=GateCommand)
@target_options
@options.thresholds()
@options.written_file("--junit", help="Write one JUnit case for each rule to this file.")
@options.baseline()
@options.history()
@click.option("--detail", is_flag=True, help="List every write behind a failure, with its values.")
@format_option("text", "json", "markdown", "csv", "metrics", "html")
@output_option
def command(
    target: TargetOptions,
    paths: tuple[str, ...],
    junit: Path | None,
    baseline: str | None,
    history: Path | None,
    detail: bool,
    output_format: str,
    output: Path | None,
) -> None:
    """Check processes against the budgets in threshold files."""
    remedy = "give --thresholds a file; `imgdiag budgets init` writes one"
    files = options.threshold_paths(paths, remedy)
    plugins = click.get_current_context().params["plugins"]
    gate = Gate(
        list(map(Path, files)),
        target,
        Path.cwd(),
        baseline,
        history,
        detail=detail,
        plugins=plugins,
    )
    results = gate.judge_all(target)
    reports = [result.report for result in results if result.report]
    verdicts = [verdict for result in results for verdict in result.verdicts]
    errors = [result.error for result in results if result.error]
    for error in errors:
        complain(error)
    warn_of_problems(reports, output_format, verdicts)
    if junit:
        # Local, since the XML library is slow to import.
        from pytest_imgdiag.reports.junit import render_junit

        write_file(junit, render_junit(verdicts))
    append_step_summary(reports, verdicts)
    # On a terminal, a message for each rule would only repeat the error above.
    if len(errors) < len(results) or output_format != "text" or output:
        charted = gate.history if output_format == "html" else None
        # In text, the detail of a report would be all the measurements, which `report` gives.
        whole = detail and output_format != "text"
        emit(render(output_format, reports, verdicts, detail=whole, history=charted), output)
    status = max((error.exit_status for error in errors), default=exit_status(verdicts))
    click.get_current_context().exit(status)
