"""A process whose main thread has exited, through the real adb server and adbd."""

from contextlib import closing

from pytest_imgdiag.art.loading.image_files import open_image
from pytest_imgdiag.capture.targets.adb import AdbTarget
from pytest_imgdiag.snapshot.selection import Selection
from tests.adb.sandbox import wait_until
from tests.capture.helpers import capture
from tests.capture.puppet import COMMAND, Puppet
from tests.capture.test_main_thread_exit import fork_writer
from tests.capture.test_mapping_styles import Rig


def test_it_is_captured_and_stays_stopped_if_it_was(sandbox, serial, art14, tmp_path):
    with sandbox.process(*COMMAND) as (pid, process), closing(AdbTarget(serial)) as target:
        rig = Rig(Puppet(process), open_image(art14.image), tmp_path)
        rig.map_files()
        child = fork_writer(rig)

        def states():
            files = sandbox.proc(child).glob("task/*/stat")
            return sorted(file.read_text().rpartition(") ")[2][0] for file in files)

        try:
            sandbox.signal("USR2", child)
            wait_until(lambda: "Z" in states())
            sandbox.signal("STOP", child)
            wait_until(lambda: states() == ["T", "Z"])
            snapshot = capture(Selection(children_of=(pid,)), target, pause=True)
            assert states() == ["T", "Z"]
        finally:
            sandbox.signal("KILL", child)
    (captured,) = snapshot.processes
    assert (captured.pid, captured.zygote.pid, captured.name) == (child, pid, COMMAND[0])
    assert b"dirt" in captured.boot_image.content.tobytes()
