"""Under xdist, the rules on a live target judge what every test wrote, as they do without it."""

import pytest

from pytest_imgdiag import attach

# It ends long after an idle worker could have judged the rules.
SLOW_TESTS = """
import os, time, pytest

def test_slow():
    time.sleep(2)
    {last_step}

@pytest.mark.parametrize("number", range(6))
def test_quick(number): pass
"""
WRITE = "os.pwrite(os.open('/proc/{pid}/mem', os.O_WRONLY), b'\\x01\\0\\0\\x80', {address})"


@pytest.fixture
def run(project, art14):
    """Runs a slow test with this last step, and gives the outcomes that pytest counted."""
    with art14.zygote("idle") as zygote:
        zygote.stop()
        (child,) = zygote.children
        with attach(child) as target:
            snapshot = target.capture()
            totals = target.report(snapshot).process().totals
        mapped = snapshot.processes[0].boot_image
        # The lock word of an object in the middle of the image, which an idle child leaves alone.
        lock_word = (
            int(mapped.image.objects.addresses[5000]) - mapped.image.begin + mapped.begins[0] + 4
        )
        project.drop_thresholds()
        limits = {metric: totals[metric] for metric in ("dirty_objects", "differing_bytes")}
        project.write("thresholds/app.yaml", f"totals: {limits}")

        def outcomes(last_step, *flags):
            step = last_step.format(pid=child, address=lock_word)
            project.write("test_it.py", SLOW_TESTS.format(last_step=step))
            arguments = ["-p", "xdist.plugin", "-n2", f"--imgdiag-pid={child}", *flags]
            return project.pytester.runpytest_subprocess(*arguments, timeout=120).parseoutcomes()

        yield outcomes


@pytest.mark.parametrize("dist", ["load", "loadfile", "worksteal"])
def test_the_rules_see_what_a_plain_test_wrote(run, dist):
    assert run(WRITE, f"--dist={dist}") == {"passed": 7, "failed": 2}


@pytest.mark.parametrize(
    ("last_step", "flags"),
    [
        ("os._exit(1)", []),
        ("os._exit(1)", ["--max-worker-restart=0"]),
        ("assert False", ["-x"]),
        ("assert False", ["--dist=each", "-x"]),
    ],
)
def test_the_rules_do_not_wait_for_tests_that_will_never_run(run, last_step, flags):
    assert run(last_step, *flags)["failed"] >= 1
