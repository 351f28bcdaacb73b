"""Fetches Debian's adb, adbd, mksh and busybox into a cache folder, without installing them."""

import os
import platform
import subprocess
import tempfile
from contextlib import suppress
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
    """The root of the unpacked packages. Only the first call on a machine downloads."""
    codename = platform.freedesktop_os_release()["VERSION_CODENAME"]
    caches = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    root = caches / "pytest-imgdiag-tests" / f"adb-{codename}-{platform.machine()}"
    if not root.exists():
        root.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=root.parent) as scratch:
            unpacked = _download(Path(scratch), codename)
            # Another worker may have finished first.
            with suppress(OSError):
                unpacked.rename(root)
    return root


def _download(scratch, codename):
    def run(*command):
        done = subprocess.run(command, cwd=scratch, capture_output=True, text=True)
        assert done.returncode == 0, f"{command}: {done.stderr}"
        return done.stdout

    # Debian 12 has adbd only as a backport.
    suite = "bookworm-backports" if codename == "bookworm" else codename
    targets = run("apt-get", "indextargets", "--no-release-info", "--format=$(RELEASE) $(REPO_URI)")
    mirror = next(
        line.split()[1] for line in targets.splitlines() if line.startswith(f"{codename} ")
    )
    sources = "".join(f"deb {mirror} {name} main\n" for name in {codename, suite})
    (scratch / "sources.list").write_text(sources)
    for folder in ("lists/partial", "cache", "parts"):
        (scratch / folder).mkdir(parents=True)
    apt = (
        "apt-get",
        f"-oDir::Etc::SourceList={scratch}/sources.list",
        f"-oDir::Etc::SourceParts={scratch}/parts",
        f"-oDir::State::Lists={scratch}/lists",
        f"-oDir::Cache={scratch}/cache",
        # The machine's hooks would act on its own lists and archives.
        f"--config-file={scratch}/apt.conf",
    )
    (scratch / "apt.conf").write_text(
        "#clear APT::Update::Post-Invoke;\n#clear APT::Update::Post-Invoke-Success;\n"
    )
    run(*apt, "update")
    protobuf = "libprotobuf32" if codename == "bookworm" else "libprotobuf32t64"
    run(*apt, "download", f"--target-release={suite}", protobuf, *PACKAGES)
    for package in scratch.glob("*.deb"):
        run("dpkg", "-x", package, "root")
    return scratch / "root"
