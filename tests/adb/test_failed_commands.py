"""A command that fails on the device never hides a process, and no failure leaves one stopped."""

import sys

import pytest

from pytest_imgdiag import attach
from pytest_imgdiag.art.loading.image_files import open_image
from pytest_imgdiag.capture import capturer
from pytest_imgdiag.capture.targets.adb import parallel_reads
from pytest_imgdiag.errors import MeasurementError
from tests.support.mapped_image import MappedZygote, mapper_arguments

PAGE, DELTA = 4096, 0x234000


@pytest.fixture(scope="module")
def family(idle_sandbox, art14, tmp_path_factory):
    """A zygote's pid, and those of five children with a dirty page each."""
    image = open_image(art14.image)
    address = (image.components[0].section_range("Objects")[0] // PAGE + 2) * PAGE + 4
    arguments = mapper_arguments(image, tmp_path_factory.mktemp("family"), DELTA)
    with idle_sandbox.process(sys.executable, *arguments) as (pid, process):
        assert process.stdout.readline() == "ready\n"
        zygote = MappedZygote(process, DELTA)
        yield pid, [zygote.fork({address: b"\x01"}) for _ in range(5)]


def failing(command, pattern):
    """A script that fails for the arguments that match, and goes on with the others."""
    return f"""
    for each; do
        shift
        case $each in {pattern}) lost=$each;; *) set -- "$@" "$each";; esac
    done
    [ "$lost" ] || exec $BUSYBOX {command} "$@"
    [ $# -lt 5 ] || $BUSYBOX {command} "$@"
    echo "{command}: $lost: Out of memory" >&2; exit 1
    """


@pytest.mark.parametrize("ending", ["exit 0", "echo 'cat: write error' >&2; exit 1"])
def test_a_process_table_that_is_cut_short_loses_no_process(sandbox, family, ending):
    zygote, children = family
    cut = f'$BUSYBOX cat "$@" | $BUSYBOX sed "/^{children[2]} /{{s/ 0 0 .*//;q}}"; {ending}'
    cat = f'case $1 in /proc/1/stat) {cut};; esac; exec $BUSYBOX cat "$@"'
    snapshot = attach(children_of=zygote, serial=sandbox.android_device(cat=cat)).capture()
    assert [process.pid for process in snapshot.processes] == children


def test_a_process_whose_stat_cannot_be_read_is_an_error(sandbox, family):
    zygote, children = family
    serial = sandbox.android_device(cat=failing("cat", f"/proc/{children[2]}/stat"))
    with pytest.raises(MeasurementError, match=rf"{children[2]}/stat: Out of memory"):
        attach(children_of=zygote, serial=serial).capture()


@pytest.mark.parametrize("answer", ["exit 0", "echo 'cat: Out of memory' >&2; exit 1"])
def test_failed_reads_are_no_proof_of_an_exit(sandbox, family, answer):
    zygote, children = family
    serial = sandbox.android_device(
        dd=failing("dd", f"if=/proc/{children[2]}/mem"),
        cat=f'[ "$*" != "-- /proc/{children[2]}/stat" ] || {{ {answer}; }}; exec $BUSYBOX cat "$@"',
    )
    with pytest.raises(MeasurementError, match=f"whether process {children[2]} is still running"):
        attach(children_of=zygote, serial=serial).capture()


def test_a_failed_look_at_the_threads_does_not_skip_the_pause(sandbox, family):
    zygote, _ = family
    grep = '[ "$1" != -l ] || { echo "grep: Out of memory" >&2; exit 2; }; exec $BUSYBOX grep "$@"'
    with pytest.raises(MeasurementError, match="Out of memory"):
        attach(children_of=zygote, serial=sandbox.android_device(grep=grep), pause=True).capture()


@pytest.mark.parametrize("ending", [MeasurementError, KeyboardInterrupt])
def test_a_failure_in_a_later_group_leaves_nothing_stopped(sandbox, family, monkeypatch, ending):
    zygote, children = family
    monkeypatch.setattr(capturer, "MAX_PAUSED_PROCESSES", 2)
    monkeypatch.setattr(parallel_reads, "_MIN_RUNS_PER_LANE", 1)
    read_all, stopped = parallel_reads.read_all, []

    def fail_in_one_lane(run, requests):
        if any(request.path == f"/proc/{children[3]}/mem" for request in requests):
            stopped.extend(filter(sandbox.is_stopped, [zygote, *children]))
            raise ending("in mid-group")
        return read_all(run, requests)

    monkeypatch.setattr(parallel_reads, "read_all", fail_in_one_lane)
    with pytest.raises(ending, match="in mid-group"):
        attach(children_of=zygote, serial=sandbox.android_device(dd=None), pause=True).capture()
    assert stopped == children[2:4]
    assert not any(map(sandbox.is_stopped, [zygote, *children]))
