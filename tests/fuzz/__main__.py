"""Fuzzes one parser with atheris. CONTRIBUTING.md says how to run it."""

import ctypes
import hashlib
import multiprocessing
import os
import resource
import sys
import tempfile
import traceback
import warnings
from contextlib import suppress
from pathlib import Path

import atheris
import click
from atheris.import_hook import HookManager

import pytest_imgdiag
from pytest_imgdiag.errors import ImgdiagError
from tests.fuzz.harness import PARSERS, load_harness

MAX_MEMORY = 3 << 30
MAX_SECONDS_AN_INPUT = 10


class _Tally(ctypes.Structure):
    _fields_ = [(name, ctypes.c_long) for name in ("inputs", "accepted", "faults")]


@click.command()
@click.argument("parser", type=click.Choice(list(PARSERS)))
@click.option("--seconds", default=60, show_default=True, type=click.IntRange(1))
@click.option(
    "--folder",
    default="build/fuzz",
    show_default=True,
    type=Path,
    help="For the corpus and the faults.",
)
@click.option("--replay", type=click.File("rb"), help="Only run this saved input.")
@click.option("--test-data", envvar="IMGDIAG_TEST_DATA", type=Path, help="For more seeds.")
def main(parser, seconds, folder, replay, test_data):
    """Exit with 1 if any input ends in anything but a result or the package's own error."""
    os.environ["OPENBLAS_NUM_THREADS"] = "1"
    resource.setrlimit(resource.RLIMIT_AS, (MAX_MEMORY, MAX_MEMORY))
    with tempfile.TemporaryDirectory() as scratch:
        arguments = (parser, Path(scratch), test_data)
        if replay:
            with suppress(ImgdiagError):
                _run(load_harness(*arguments), replay.read())
            return
        # libFuzzer never returns: it ends its process.
        context = multiprocessing.get_context("fork")
        tally = context.RawValue(_Tally)
        fuzzer = context.Process(target=_fuzz, args=(arguments, seconds, folder / parser, tally))
        fuzzer.start()
        fuzzer.join()
    click.echo(
        f"{parser}: {tally.inputs} inputs, {tally.accepted} accepted, {tally.faults} kinds of fault"
    )
    sys.exit(1 if fuzzer.exitcode or tally.faults else 0)


def _fuzz(arguments, seconds, folder, tally):
    parser = PARSERS[arguments[0]]
    with HookManager(
        include_packages={"pytest_imgdiag"},
        exclude_modules=set(_modules_outside(parser.watched)),
        enable_loader_override=True,
        trace_dataflow=parser.traces_comparisons,
    ):
        harness = load_harness(*arguments)
    corpus = folder / "corpus"
    corpus.mkdir(parents=True, exist_ok=True)
    for seed in harness.seeds:
        (corpus / hashlib.sha1(seed).hexdigest()).write_bytes(seed)
    seen = set()

    def test_one_input(data):
        tally.inputs += 1
        try:
            _run(harness, data)
            tally.accepted += 1
        except ImgdiagError:
            pass
        except Exception as error:
            # One run goes on to find every kind of fault, and keeps an input for each.
            frames = traceback.extract_tb(error.__traceback__)
            own = [(f.filename, f.lineno) for f in frames if "pytest_imgdiag" in f.filename]
            if (kind := (type(error), *own[-1:])) not in seen:
                seen.add(kind)
                tally.faults += 1
                path = folder / f"fault-{hashlib.sha1(data).hexdigest()}"
                path.write_bytes(data)
                print(f"FAULT {path}\n{traceback.format_exc(-4)}", flush=True)

    flags = {
        "max_total_time": seconds,
        "timeout": MAX_SECONDS_AN_INPUT,
        "max_len": harness.max_length,
        "len_control": 0,
        "rss_limit_mb": MAX_MEMORY >> 20,
        "artifact_prefix": f"{folder}/",
        "verbosity": 0,
    }
    options = [f"-{name}={value}" for name, value in flags.items()]
    atheris.Setup([sys.argv[0], *options, str(corpus)], test_one_input)
    atheris.Fuzz()


def _modules_outside(watched):
    """atheris can include only whole top-level packages, but exclude any module."""
    package = Path(pytest_imgdiag.__file__).parent
    paths = (path.relative_to(package).with_suffix("") for path in package.rglob("*.py"))
    names = (".".join(path.parts) for path in paths)
    return [f"pytest_imgdiag.{name}" for name in names if not name.startswith(watched)]


def _run(harness, data):
    # numpy only warns of an overflow or a division by zero.
    with warnings.catch_warnings():
        warnings.simplefilter("error", RuntimeWarning)
        harness.run(data)


if __name__ == "__main__":
    main()
