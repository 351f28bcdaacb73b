"""Fetches Debian's packages into a cache folder, without installing them."""

import fcntl
import os
import platform
import subprocess
import tempfile
from pathlib import Path

PACKAGES = (
    "adb",
    "adbd",
    "android-libbase",
    "android-libboringssl",
    "android-libcutils",
    "android-liblog",
    "android-libziparchive",
    "busybox",
    "libbrotli1",
    "libusb-1.0-0",
    "mksh",
)


def unpacked_packages():
    """The root of the unpacked adb, adbd, mksh and busybox."""
    return cached(f"adb-{_codename()}-{platform.machine()}", _unpack_adb)


def cached(name, build):
    """The folder that ``build(scratch)`` returns. Only the first call on a machine builds it."""
    caches = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    folder = caches / "pytest-imgdiag-tests" / name
    folder.parent.mkdir(parents=True, exist_ok=True)
    with open(f"{folder}.lock", "w") as lock:
        # Other workers wait for the one that builds.
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not folder.exists():
            with tempfile.TemporaryDirectory(dir=folder.parent) as scratch:
                build(Path(scratch)).rename(folder)
    return folder


def run(*command, cwd=None):
    done = subprocess.run(command, cwd=cwd, capture_output=True, text=True)
    assert done.returncode == 0, f"{command}: {done.stderr}"
    return done.stdout


class Apt:
    """Uses this machine's mirror, with all state in ``folder`` and nothing taken as installed."""

    def __init__(self, folder, suites, architecture):
        self._folder = folder
        self._archives = folder / "archives"
        for name in ("lists/partial", "archives/partial", "parts"):
            (folder / name).mkdir(parents=True)
        (folder / "status").touch()
        mirror = _mirror()
        sources = "".join(f"deb {mirror} {suite} main\n" for suite in suites)
        (folder / "sources.list").write_text(sources)
        settings = {
            "Dir::Etc::SourceList": folder / "sources.list",
            "Dir::Etc::SourceParts": folder / "parts",
            "Dir::State::Lists": folder / "lists",
            "Dir::State::status": folder / "status",
            "Dir::Cache": folder,
            "Dir::Cache::pkgcache": "pkgcache.bin",
            "APT::Architecture": architecture,
            "APT::Architectures": architecture,
            "APT::Install-Recommends": "false",
            "Acquire::Languages": "none",
        }
        # The machine's hooks would act on its own lists and archives.
        lines = [f"#clear APT::Update::Post-Invoke{kind};" for kind in ("", "-Success")]
        lines += [f'{name} "{value}";' for name, value in settings.items()]
        (folder / "apt.conf").write_text("\n".join([*lines, ""]))
        self._run("apt-get", "update")

    def dependencies(self, package):
        lines = self._run("apt-cache", "depends", "--important", package).splitlines()
        return [line.split()[1] for line in lines if "Depends:" in line]

    def unpack(self, packages, root, *options):
        """Unpack just these packages."""
        self._run("apt-get", "download", *options, *packages)
        self._unpack_archives(root)

    def unpack_with_dependencies(self, packages, root):
        """No maintainer script runs."""
        self._run("apt-get", "install", "--download-only", "--yes", *packages)
        self._unpack_archives(root)

    def _unpack_archives(self, root):
        for archive in sorted(self._archives.glob("*.deb")):
            run("dpkg", "-x", archive, root)
            archive.unlink()

    def _run(self, tool, *arguments):
        return run(tool, f"--config-file={self._folder}/apt.conf", *arguments, cwd=self._archives)


def _unpack_adb(scratch):
    codename = _codename()
    # Debian 12 has adbd only as a backport.
    suite = "bookworm-backports" if codename == "bookworm" else codename
    protobuf = "libprotobuf32" if codename == "bookworm" else "libprotobuf32t64"
    apt = Apt(scratch / "apt", {codename, suite}, run("dpkg", "--print-architecture").strip())
    apt.unpack([protobuf, *PACKAGES], scratch / "root", f"--target-release={suite}")
    return scratch / "root"


def _codename():
    return platform.freedesktop_os_release()["VERSION_CODENAME"]


def _mirror():
    targets = run("apt-get", "indextargets", "--no-release-info", "--format=$(RELEASE) $(REPO_URI)")
    own = f"{_codename()} "
    return next(line.split()[1] for line in targets.splitlines() if line.startswith(own))
