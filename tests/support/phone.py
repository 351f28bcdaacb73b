"""A zygote whose children have names and runtime flags, as a phone's apps do."""

from pathlib import Path

from tests.support.apps import JAVA

# ZygoteHooks' DEBUG_JAVA_DEBUGGABLE.
DEBUGGABLE = 1 << 8
# Fields of a stat file after the command: the first and the last address of the command line.
_ARGUMENTS = slice(45, 47)


def build_phone(art, folder):
    """The jar that ``start_phone`` needs."""
    art.run("make-dex", folder / "phone.jar", JAVA / "phone/Phone.java", JAVA / "Helper.java")
    return folder / "phone.jar"


def start_phone(art, jar):
    classpath = f"{art.root}/framework/workload.jar:{jar}"
    preloaded = f"-Dpreloaded={art.root}/etc/preloaded-classes"
    return art.program("-Xzygote", "-Xrelocate", preloaded, "-cp", classpath, "Phone")


def start_app(zygote, name, tasks, flags=0):
    """Return its pid. A fork that it has made gets its name too."""
    pid = zygote.fork(f"{flags} {tasks}")
    for each in (pid, *forks_of(pid)):
        rename(each, name)
    return pid


def forks_of(pid):
    return list(map(int, Path(f"/proc/{pid}/task/{pid}/children").read_text().split()))


def rename(pid, name):
    """Android, too, names a process by overwriting its command line."""
    fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    start, end = map(int, fields[_ARGUMENTS])
    with open(f"/proc/{pid}/mem", "r+b", buffering=0) as memory:
        memory.seek(start)
        memory.write(name.encode().ljust(end - start, b"\0"))
