"""``imgdiag trace``: a snapshot that knows who wrote each dirty page."""

import shutil
import sys
import time
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path

import click

from pytest_imgdiag.cli.commands.capture import snapshot_options, write_snapshot
from pytest_imgdiag.cli.guard import is_standard_output
from pytest_imgdiag.cli.target_options import target_options
from pytest_imgdiag.errors import MeasurementError, UsageError
from pytest_imgdiag.tools.supervised_command import supervised_command
from pytest_imgdiag.workflows.attachment import Attachment
from pytest_imgdiag.workflows.flags import Flag, parse_seconds
from pytest_imgdiag.workflows.targets import TargetOptions, parse_flags

_SECONDS = Flag("seconds", "seconds", "Wait this long, after any COMMAND.", parse_seconds, "N")


@click.command("trace", context_settings={"allow_interspersed_args": False})
@target_options
@snapshot_options
@click.option("--seconds", metavar=_SECONDS.metavar, help=_SECONDS.help)
@click.argument("words", nargs=-1, metavar="[-- COMMAND...]")
def command(
    target: TargetOptions,
    heap: bool,
    dex_pages: bool,
    output: Path,
    seconds: str | None,
    words: tuple[str, ...],
) -> None:
    """Capture new processes, with the stack behind each dirty page.

    It attaches to the zygotes, runs COMMAND on this host or waits, and then captures the selected
    processes that were forked meanwhile.
    """
    wait = parse_flags([_SECONDS], {"seconds": seconds}, "--").get("seconds", 0)
    if not (words or wait):
        raise UsageError("give a command that starts the app after --, or --seconds to wait")
    if words and not shutil.which(words[0]):
        raise UsageError(f"cannot run {words[0]!r}: there is no such program on this host")
    with (
        Attachment(replace(target, heap=heap, dex_pages=dex_pages)) as attachment,
        ExitStack() as until_captured,
        attachment.trace() as traced,
    ):
        if words:
            _run(until_captured, words, output)
        if wait:
            click.echo(f"Tracing for {wait:g} s", err=True)
            time.sleep(wait)
    write_snapshot(traced.snapshot, output)


def _run(stack: ExitStack, words: tuple[str, ...], output: Path) -> None:
    # What the command prints must not end up in the snapshot.
    stdout = sys.stderr if is_standard_output(output) else None
    try:
        status = stack.enter_context(supervised_command(words, stdout))
    except OSError as error:
        raise UsageError(f"cannot run {words[0]!r}: {error.strerror}") from error
    if status:
        raise MeasurementError(f"{words[0]} failed with status {status}, so nothing was captured")
