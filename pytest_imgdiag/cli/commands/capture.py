"""``imgdiag capture``: a snapshot."""

import sys
import tempfile
from dataclasses import replace
from pathlib import Path

import click

from pytest_imgdiag.cli import options
from pytest_imgdiag.cli.guard import Command, is_standard_output
from pytest_imgdiag.cli.output import print_bytes, warn
from pytest_imgdiag.cli.target_options import target_options
from pytest_imgdiag.errors import UsageError
from pytest_imgdiag.snapshot.file import save_snapshot
from pytest_imgdiag.snapshot.model import Snapshot
from pytest_imgdiag.text import counted, printable
from pytest_imgdiag.workflows.attachment import take_snapshot
from pytest_imgdiag.workflows.file_kinds import SNAPSHOT
from pytest_imgdiag.workflows.targets import TargetOptions


def snapshot_options(command: Command) -> Command:
    """Add ``--heap``, ``--dex-pages`` and ``-o``."""
    heap = click.option("--heap", is_flag=True, help="Also capture the heaps, for `imgdiag heap`.")
    dex_pages = click.option(
        "--dex-pages", is_flag=True, help="Also record which dex pages are resident."
    )
    output = options.main_output(
        writes=SNAPSHOT,
        required=True,
        callback=_not_a_terminal,
        help="The snapshot to write, by convention NAME.imgsnap; - is standard output.",
    )
    return heap(dex_pages(output(command)))


def _not_a_terminal(_: click.Context, __: click.Parameter, output: Path) -> Path:
    if is_standard_output(output) and sys.stdout.isatty():
        raise UsageError("a snapshot is not text; with -o -, redirect standard output")
    return output


@click.command("capture")
@target_options
@snapshot_options
def command(target: TargetOptions, heap: bool, dex_pages: bool, output: Path) -> None:
    """Save the processes in a snapshot, which other commands can read later."""
    write_snapshot(take_snapshot(replace(target, heap=heap, dex_pages=dex_pages)), output)


def write_snapshot(snapshot: Snapshot, output: Path) -> None:
    if is_standard_output(output):
        with tempfile.TemporaryDirectory() as folder:
            save_snapshot(snapshot, draft := Path(folder, "snapshot"))
            print_bytes(draft.read_bytes(), private=True)
    else:
        save_snapshot(snapshot, output)
    warn(snapshot.warnings)
    warn(dict.fromkeys(warning for process in snapshot.processes for warning in process.warnings))
    warn(f"{gone.name} ({gone.pid}) is left out: {gone.reason}" for gone in snapshot.gone)
    captured = counted(len(snapshot.processes), "process", "processes")
    place = "standard output" if is_standard_output(output) else printable(str(output))
    click.echo(f"Wrote {captured} to {place}", err=True)
