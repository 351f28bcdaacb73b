"""The flags of ART's own imgdiag, so that scripts which call it keep working."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

from pytest_imgdiag.cli.guard import FileOption, FileRole, guarded
from pytest_imgdiag.cli.options import input_file
from pytest_imgdiag.cli.output import emit, warn_of_problems
from pytest_imgdiag.errors import UsageError

_INSTRUCTION_SETS = ("arm", "arm64", "riscv64", "x86", "x86_64")
_OPTIONS = (
    click.option(
        "--image-diff-pid", type=click.IntRange(1), metavar="PID", help="Measure this process."
    ),
    click.option(
        "--zygote-diff-pid",
        type=click.IntRange(1),
        metavar="PID",
        help="Compare with this zygote. Without it, the process is compared with the image.",
    ),
    click.option("--dump-dirty-objects", is_flag=True, help="List classes with changed statics."),
    input_file(
        "--boot-image",
        metavar="LOCATION",
        help="The boot image's path. You may leave out the folder of the instruction set.",
    ),
    click.option(
        "--instruction-set",
        type=click.Choice(_INSTRUCTION_SETS),
        help="Fail if the image has another instruction set.",
    ),
    click.option(
        "--runtime-arg", multiple=True, metavar="-ARG", help="This is accepted and ignored."
    ),
    click.option(
        "--output",
        cls=FileOption,
        role=FileRole.MAIN_OUTPUT,
        type=Path,
        metavar="FILE",
        help="Write to this file.",
    ),
)


def upstream_options(command: Callable[..., Any]) -> Callable[..., Any]:
    for option in reversed(_OPTIONS):
        command = option(command)
    return command


@guarded
def run_as_upstream(
    image_diff_pid: int | None,
    zygote_diff_pid: int | None,
    dump_dirty_objects: bool,
    boot_image: str | None,
    instruction_set: str | None,
    runtime_arg: tuple[str, ...],
    output: Path | None,
) -> None:
    # Local, since every command loads this module and these load numpy.
    from pytest_imgdiag.cli.plugins import load_hooks
    from pytest_imgdiag.reports.formats import render
    from pytest_imgdiag.workflows.attachment import take_report
    from pytest_imgdiag.workflows.targets import TargetOptions

    if image_diff_pid is None:
        raise UsageError("give a command, or --image-diff-pid; see imgdiag --help")
    for argument in runtime_arg:
        if not argument.startswith("-"):
            raise UsageError(f"--runtime-arg takes an option such as -Xgc:CMC, not {argument!r}")
    report = take_report(
        TargetOptions(
            pids=((image_diff_pid, None),),
            zygote_pid=zygote_diff_pid,
            against="zygote" if zygote_diff_pid else "image",
            # ART's locations list extensions after the primary image.
            image=Path(boot_image.partition(":")[0]) if boot_image else None,
            hooks=load_hooks(),
        )
    )
    abi = report.images[report.process().image].abi
    if instruction_set and abi and abi != instruction_set:
        raise UsageError(f"process {image_diff_pid} has an {abi} image, not {instruction_set}")
    warn_of_problems([report], "upstream")
    emit(render("upstream", [report], dump_dirty_objects=dump_dirty_objects), output)
