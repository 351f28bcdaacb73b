"""Network, PID and mount namespaces that hold an adb server, its devices and their processes."""

import ctypes
import itertools
import os
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from tests.adb import confined
from tests.support.host_art import ArtProcess

SERVER_PORT = 6000
FINGERPRINT = "example/phone/phone:7.1.2/N2G48C/1:userdebug/test-keys"
# All that the "android" devices can run, besides mksh's built-ins. Android 7.1 has each of them.
_STOCK_COMMANDS = ("cat", "find", "grep", "id", "ls", "printf", "sha1sum", "sleep")
# With these too, a device takes the reader. Without them, dd reads it.
TAKES_READER = dict.fromkeys(("chmod", "mkdir", "rm"))
# Up to Android 9, dd has neither status= nor iflag=.
_OLD_DD = """
for operand; do
    case $operand in if=*|bs=[1-9]*|skip=0|skip=[1-9]*|count=[1-9]*) ;; *) exit 126;; esac
done
exec $BUSYBOX dd "$@"
"""
_GETPROP = f"case $1 in ro.build.fingerprint) echo {FINGERPRINT};; *.cpu.abi) echo x86_64;; esac"
_OUTER_NAMESPACES = " ".join(confined.namespaces())
_SHELL_UID = 2000
_CLONE_NEWNET = 0x40000000


def wait_until(condition, seconds=20):
    end = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < end, "the condition never held"
        time.sleep(0.02)


class Sandbox(ExitStack):
    """Everything in it dies with its first process, which lasts as long as our pipe to it."""

    def __init__(self, packages):
        super().__init__()
        self._packages = packages
        self._ports = itertools.count(SERVER_PORT + 1)

    def start(self):
        # Not pytest's folder, which the shell user cannot enter.
        self.folder = Path(self.enter_context(tempfile.TemporaryDirectory(prefix="imgdiag-adb-")))
        self.folder.chmod(0o755)
        for program in ("busybox", "mksh"):
            search = f"{self._packages}/bin:{self._packages}/usr/bin"
            shutil.copy(shutil.which(program, path=search), self.folder)
        self._started = []
        self.callback(lambda: [process.wait() for process in self._started])
        script = f"{self.folder}/busybox ip link set lo up && echo up && cat; exit"
        unshare = ["unshare", "--net", "--pid", "--fork", "--mount-proc", "--kill-child"]
        holder = self.enter_context(
            subprocess.Popen(
                [*unshare, "sh", "-c", script], stdin=subprocess.PIPE, stdout=subprocess.PIPE
            )
        )
        assert holder.stdout.readline() == b"up\n"
        # unshare itself is in the new network and mount namespaces, and forks into the third.
        self._holder = Path(f"/proc/{holder.pid}")
        self.prefix = [
            "nsenter",
            f"--net={self._holder}/ns/net",
            f"--mount={self._holder}/ns/mnt",
            f"--pid={self._holder}/ns/pid_for_children",
            f"--wd={os.getcwd()}",
        ]
        self._start_confined(
            [self._tool("adb"), "-L", f"tcp:{SERVER_PORT}", "nodaemon", "server"],
            SERVER_PORT,
            {"HOME": str(self.folder), "ADB_MDNS": "0", "ADB_USB": "0", "ADB_EMU": "0"},
        )

    @contextmanager
    def network(self):
        """Move this thread, and the threads and processes that it starts, onto our loopback."""
        with open("/proc/thread-self/ns/net") as outer, open(self._holder / "ns/net") as inner:
            _join_network(inner)
            try:
                yield
            finally:
                _join_network(outer)

    def debian_device(self):
        """adbd as root, with dash, GNU's tools and no getprop. Returns its serial."""
        return self._device([], {})

    def android_device(self, *, as_root=True, **scripts):
        """adbd with mksh, busybox and only Android's commands. ``scripts`` add or replace some.

        A script that is None gives busybox's own command.
        """
        tools = Path(tempfile.mkdtemp(dir=self.folder))
        tools.chmod(0o755)
        (tools / "sh").symlink_to(self.folder / "mksh")
        scripts = {"dd": _OLD_DD, "getprop": _GETPROP, **scripts}
        for name, script in (dict.fromkeys(_STOCK_COMMANDS) | scripts).items():
            if script is None:
                (tools / name).symlink_to(self.folder / "busybox")
                continue
            (tools / name).write_text(f"#!{self.folder}/mksh\n{script}\n")
            (tools / name).chmod(0o755)
        # adbd runs /bin/sh. The mount is in a namespace of this adbd alone.
        mount = f'mount --bind {self.folder}/mksh /bin/sh && exec "$@"'
        wrappers = ["unshare", "--mount", "sh", "-c", mount, "sh"]
        if not as_root:
            # The first two stand in for a setuid su; the third lets it reach the packages.
            kept = "+setuid,+setgid,+dac_read_search"
            user = [f"--reuid={_SHELL_UID}", f"--regid={_SHELL_UID}", "--clear-groups"]
            wrappers += ["setpriv", *user, f"--inh-caps={kept}", f"--ambient-caps={kept}"]
        variables = {
            "BUSYBOX": f"{self.folder}/busybox",
            "AS_ROOT": f"{shutil.which('setpriv')} --reuid=0 --regid=0 --clear-groups",
        }
        return self._device([*wrappers, "env", f"PATH={tools}"], variables)

    def emulated_device(self, command_for, wait_for_boot):
        """Run ``command_for(port)``, an emulator that forwards the port to its guest's adbd."""
        port = next(self._ports)
        wait_for_boot(self._start_confined(command_for(port), port, {"LD_LIBRARY_PATH": ""}))
        return self._connect(port)

    def adb_command(self, serial):
        """The start of a command line for the adb client."""
        variables = [f"HOME={self.folder}", f"LD_LIBRARY_PATH={self._libraries()}"]
        server = ["-P", str(SERVER_PORT), "-s", serial]
        return [*self.prefix, "env", "-i", *variables, self._tool("adb"), *server]

    def ask_server(self, request):
        with self.network(), socket.create_connection(("127.0.0.1", SERVER_PORT), 20) as server:
            server.sendall(f"{len(request):04x}{request}".encode())
            with server.makefile() as reply:
                return reply.read()[8:]

    @contextmanager
    def zygote(self, art, *tasks, image=""):
        """A zygote whose pids are those inside the sandbox."""
        command = ["env", f"ART_IMAGE={image}", art.root / "bin/run-zygote", *tasks]
        with self.process(*command) as (pid, process):
            zygote = ArtProcess(process)
            zygote.pid = pid
            yield zygote

    @contextmanager
    def process(self, *command):
        """Yields the pid of a command inside the sandbox, and the pipes to it."""
        with subprocess.Popen(
            [*self.prefix, "sh", "-c", 'echo $$; exec "$@"', "sh", *command],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
        ) as process:
            pid = int(process.stdout.readline())
            try:
                yield pid, process
            finally:
                self.signal("KILL", pid)
                # nsenter stops itself when its child is stopped.
                process.send_signal(signal.SIGCONT)

    def signal(self, name, *pids):
        subprocess.run([*self.prefix, "sh", "-c", f'kill -s {name} "$@"', "sh", *map(str, pids)])

    def proc(self, pid=""):
        """The sandbox's ``/proc/PID``."""
        return self._holder / f"root/proc/{pid}"

    def pids_running(self, text):
        """The processes with this text in their command line."""
        pids = []
        for process in self.proc().glob("[0-9]*"):
            with suppress(OSError):
                pids += [int(process.name)] * (text in (process / "cmdline").read_bytes())
        return pids

    def is_stopped(self, pid):
        return "\nState:\tT" in (self.proc(pid) / "status").read_text()

    def _device(self, wrappers, variables):
        port = next(self._ports)
        command = [*wrappers, self._tool("adbd")]
        self._start_confined(command, port, {"ADBD_PORT": str(port), **variables})
        return self._connect(port)

    def _connect(self, port):
        serial = f"127.0.0.1:{port}"
        self.ask_server(f"host:connect:{serial}")
        wait_until(lambda: f"{serial}\tdevice" in self.ask_server("host:devices"))
        return serial

    def _tool(self, name):
        return self._packages / "usr/lib/android-sdk/platform-tools" / name

    def _libraries(self):
        (private,) = self._packages.glob("usr/lib/*/android")
        return f"{private}:{private.parent}"

    def _start_confined(self, command, port, variables):
        libraries = {"LD_LIBRARY_PATH": self._libraries()}
        log = self.folder / f"{port}.log"
        check = [sys.executable, confined.__file__, _OUTER_NAMESPACES]
        with log.open("w") as stream:
            process = subprocess.Popen(
                [*self.prefix, *check, *command],
                env={"PATH": os.environ["PATH"], **libraries, **variables},
                stdin=subprocess.DEVNULL,
                stdout=stream,
                stderr=stream,
            )
        self._started.append(process)

        def is_listening():
            assert process.poll() is None, log.read_text()
            with self.network(), socket.socket() as probe:
                return probe.connect_ex(("127.0.0.1", port)) == 0

        wait_until(is_listening)
        return process


def _join_network(namespace):
    if ctypes.CDLL(None, use_errno=True).setns(namespace.fileno(), _CLONE_NEWNET):
        raise OSError(ctypes.get_errno(), "setns failed")
