"""``confined.py OUTER_NAMESPACES COMMAND...`` runs adbd or an adb server, if that is safe.

Debian's adbd is a root shell without authentication, on every network interface and on vsock,
which no network namespace confines.
"""

import errno
import fcntl
import os
import platform
import socket
import struct
import sys


def namespaces():
    return [os.readlink(f"/proc/self/ns/{kind}") for kind in ("net", "pid", "mnt")]


def block_vsock():
    import pyseccomp

    rules = pyseccomp.SyscallFilter(pyseccomp.ALLOW)
    if platform.machine() == "x86_64":
        # The reader for 32-bit devices runs natively, under the same rule.
        rules.add_arch(pyseccomp.Arch.X86)
    # su has to be able to gain privileges.
    rules.set_attr(pyseccomp.Attr.CTL_NNP, 0)
    is_vsock = pyseccomp.Arg(0, pyseccomp.EQ, socket.AF_VSOCK)
    rules.add_rule(pyseccomp.ERRNO(errno.EXDEV), "socket", is_vsock)
    rules.load()


def vsock_is_blocked():
    try:
        socket.socket(socket.AF_VSOCK).close()
    except OSError as error:
        # No kernel gives this error by itself.
        return error.errno == errno.EXDEV
    return False


def breaches(outer_namespaces):
    found = [f"shares {name}" for name in namespaces() if name in outer_namespaces]
    with socket.socket() as probe:
        found += [
            f"{name} is up"
            for _, name in socket.if_nameindex()
            if name != "lo" and _is_up(probe, name)
        ]
    return found if vsock_is_blocked() else [*found, "vsock is open"]


def _is_up(probe, interface):
    get_flags, up = 0x8913, 1
    request = struct.pack("16s24x", interface.encode())
    (flags,) = struct.unpack_from("16xH", fcntl.ioctl(probe, get_flags, request))
    return flags & up


if __name__ == "__main__":
    outer, *command = sys.argv[1:]
    block_vsock()
    if problems := breaches(outer.split()):
        sys.exit(f"not confined: {', '.join(problems)}")
    os.execvp(command[0], command)
