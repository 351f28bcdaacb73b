"""Starts the real ART runtimes of the test data."""

import os
import signal
import subprocess
import time
from contextlib import contextmanager
from pathlib import Path


class HostArt:
    def __init__(self, root):
        self.root = Path(root)
        self.release = int(self.root.name.rpartition("-")[2])
        self.image = self.root / "framework/x86_64/boot.art"

    def run(self, tool, *arguments, image=""):
        """Run one of the runtime's tools and return what it printed."""
        command = [self.root / "bin" / tool, *map(str, arguments)]
        done = subprocess.run(
            command, env=_environment(image), capture_output=True, text=True, errors="replace"
        )
        assert done.returncode == 0, done.stderr
        return done.stdout

    def zygote(self, *arguments, image="", classpath=""):
        """A zygote with one child per task list. ``image`` is "", "lz4" or a folder."""
        return self._start("run-zygote", arguments, image, classpath)

    def workload(self, *arguments, image="", classpath=""):
        """A lone process."""
        return self._start("run-workload", arguments, image, classpath)

    def program(self, *arguments):
        """dalvikvm with any main class that prints READY."""
        return self._start("dalvikvm", arguments, "", "")

    @contextmanager
    def _start(self, tool, arguments, image, classpath):
        with subprocess.Popen(
            ["setpriv", "--pdeathsig", "KILL", self.root / "bin" / tool, *arguments],
            env=_environment(image, classpath),
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
            start_new_session=True,
        ) as process:
            try:
                yield ArtProcess(process)
            finally:
                process.kill()


class ArtProcess:
    """A running zygote or workload: its ``pid`` and the pids of its ``children``."""

    def __init__(self, process):
        self._process = process
        self.pid = process.pid
        self.children = []
        self._read_until("READY")

    def fork(self, tasks):
        """Have the zygote fork one more child, and return its pid."""
        self._send(tasks)
        return self.wait_for_child()

    def wait_for_child(self):
        """Wait until the next child has done its tasks, and return its pid."""
        self._read_until("CHILD")
        return self.children[-1]

    def run(self, tasks):
        """Have the workload run more tasks."""
        self._send(tasks)
        self._read_until("DONE")

    def stop(self):
        """Stop the process and its children, so that their memory holds still."""
        for pid in (self.pid, *self.children):
            os.kill(pid, signal.SIGSTOP)
        for pid in (self.pid, *self.children):
            while not all(_is_stopped(task) for task in Path(f"/proc/{pid}/task").iterdir()):
                time.sleep(0.005)

    def _send(self, line):
        self._process.stdin.write(line + "\n")
        self._process.stdin.flush()

    def _read_until(self, word):
        for line in self._process.stdout:
            assert not line.startswith("FAILED"), line
            if line.startswith("CHILD"):
                self.children.append(int(line.split()[1]))
            if line.startswith(word):
                return
        raise AssertionError(f"the runtime ended before it printed {word}")


def _is_stopped(task):
    try:
        return (task / "stat").read_text().rpartition(")")[2].split()[0] == "T"
    except (FileNotFoundError, ProcessLookupError):
        return True


def _environment(image, classpath=""):
    return {
        **os.environ,
        "ART_IMAGE": str(image),
        "ART_CLASSPATH": str(classpath),
        # make-dex starts three JVMs, which end before their optimising compiler pays off.
        "JAVA_TOOL_OPTIONS": "-XX:TieredStopAtLevel=1",
    }
