"""Builds a guest's kernel, first file system and disks from Debian's packages."""

import hashlib
import lzma
import re
import shutil
from functools import partial

from tests.adb.debian_packages import Apt, cached, run

READY = "GUEST READY"
ADBD_PORT = 5555

_SUITE = "trixie"
_KERNELS = {"amd64": "linux-image-cloud-amd64", "arm64": "linux-image-arm64-16k"}
_PROGRAMS = ("adbd", "bash", "busybox-static", "libstdc++6")
_MODULES = ("virtio_pci", "virtio_blk", "virtio_net", "crc32c_generic", "ext4", "zram")
_BLOCK_SIZE = 4096
_FREE_BYTES = 256 << 20

_FIRST_STAGE = """#!/busybox sh
for module in /modules/*; do /busybox insmod $module; done
/busybox mount -t devtmpfs dev /dev
/busybox mount -t ext4 /dev/vda /root
exec /busybox switch_root /root /init
"""
# adbd listens on every interface, but the only way in is the forwarded port.
# As on Android, swap is zram and has no readahead.
_SECOND_STAGE = f"""#!/usr/bin/busybox sh
/usr/bin/busybox --install -s /tools; PATH=/tools
mount -t proc proc /proc; mount -t sysfs sys /sys; mount -t devtmpfs dev /dev
mount -t cgroup2 groups /sys/fs/cgroup; mount -t tracefs trace /sys/kernel/tracing
echo never >/sys/kernel/mm/transparent_hugepage/enabled
echo +memory >/sys/fs/cgroup/cgroup.subtree_control
echo 1G >/sys/block/zram0/disksize; mkswap /dev/zram0; swapon /dev/zram0
echo 0 >/proc/sys/vm/page-cluster
ip link set lo up; ip address add 10.0.2.15/24 dev eth0; ip link set eth0 up
env -i PATH=/tools:/usr/bin ADBD_PORT={ADBD_PORT} /usr/lib/android-sdk/platform-tools/adbd &
until netstat -ltn | grep -q :{ADBD_PORT}; do sleep 0.1; done; echo {READY}
while :; do sleep 3600; done
"""


def system_files(architecture, packages):
    """A folder with ``vmlinuz``, ``initrd.cpio`` and ``root.img``, built once for each recipe."""
    recipe = repr((sorted(packages), _PROGRAMS, _MODULES, _FIRST_STAGE, _SECOND_STAGE))
    name = f"guest-{_SUITE}-{architecture}-{hashlib.sha1(recipe.encode()).hexdigest()[:8]}"
    return cached(name, partial(_build, architecture, packages))


def make_disk(tree, image):
    """An ext4 image of a folder. It is sparse."""
    size = sum(path.lstat().st_size + _BLOCK_SIZE for path in tree.rglob("*")) + _FREE_BYTES
    options = ["-qF", "-t", "ext4", "-b", str(_BLOCK_SIZE), "-O", "^has_journal", "-d", tree]
    run("/sbin/mke2fs", *options, image, f"{size >> 10}k")


def _build(architecture, packages, scratch):
    root, kernel, initrd, built = (scratch / name for name in ("root", "kernel", "initrd", "built"))
    built.mkdir()
    apt = Apt(scratch / "apt", [_SUITE], architecture)
    apt.unpack_with_dependencies([*_PROGRAMS, *packages], root)
    _complete_root(root)
    make_disk(root, built / "root.img")

    apt.unpack(apt.dependencies(_KERNELS[architecture]), kernel)
    shutil.copy(next(kernel.glob("boot/vmlinuz-*")), built / "vmlinuz")
    for name in ("modules", "dev", "root"):
        (initrd / name).mkdir(parents=True)
    files = {
        path.name.removesuffix(".ko.xz").replace("-", "_"): path for path in kernel.rglob("*.ko.xz")
    }
    for number, module in enumerate(_in_load_order(_MODULES, files, {}).values()):
        (initrd / f"modules/{number:02}.ko").write_bytes(module)
    shutil.copy(root / "usr/bin/busybox", initrd)
    _write_script(initrd / "init", _FIRST_STAGE)
    (built / "initrd.cpio").write_bytes(_cpio(initrd))
    return built


def _complete_root(root):
    """Add what an installer would."""
    for name in ("dev", "etc", "proc", "sys", "tmp", "tools"):
        (root / name).mkdir(exist_ok=True)
    links = {"bin": "usr/bin", "lib": "usr/lib", "lib64": "usr/lib64", "usr/bin/sh": "busybox"}
    for name, target in links.items():
        (root / name).unlink(missing_ok=True)
        (root / name).symlink_to(target)
    # ART needs to find its user.
    (root / "etc/passwd").write_text("root:x:0:0::/:/bin/sh\n")
    _write_script(root / "init", _SECOND_STAGE)


def _in_load_order(names, files, found):
    """Each module's content, after those that it needs. One that is built in has no file."""
    for name in names:
        if name in files and name not in found:
            module = lzma.decompress(files[name].read_bytes())
            needed = re.search(rb"depends=(.*?)\0", module)[1].decode()
            _in_load_order(needed.replace("-", "_").split(","), files, found)
            found[name] = module
    return found


def _cpio(folder):
    """The folder in the kernel's "newc" format."""
    archive = b""
    entries = [(str(path.relative_to(folder)), path) for path in sorted(folder.rglob("*"))]
    for inode, (name, path) in enumerate([*entries, ("TRAILER!!!", folder)], 1):
        data = path.read_bytes() if path.is_file() else b""
        fields = (inode, path.stat().st_mode, 0, 0, 1, 0, len(data), 0, 0, 0, 0, len(name) + 1, 0)
        for part in (f"070701{''.join(f'{n:08x}' for n in fields)}{name}\0".encode(), data):
            archive += part + bytes(-len(part) % 4)
    return archive


def _write_script(path, text):
    path.write_text(text)
    path.chmod(0o755)
