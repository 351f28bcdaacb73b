"""The program behind ``mapped_image.py``. It needs only the standard library."""

import ctypes
import json
import mmap
import os
import signal
import sys

MAP_FIXED_NOREPLACE = 0x100000
PR_SET_PDEATHSIG = 1

libc = ctypes.CDLL(None, use_errno=True)
libc.mmap.restype = ctypes.c_void_p
libc.mmap.argtypes = [ctypes.c_void_p, ctypes.c_size_t, *[ctypes.c_int] * 3, ctypes.c_long]


def map_component(begin, content_path, image_path, bitmap_offset, bitmap_size):
    size = os.path.getsize(content_path)
    flags = mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS | MAP_FIXED_NOREPLACE
    if libc.mmap(begin, size, mmap.PROT_READ | mmap.PROT_WRITE, flags, -1, 0) != begin:
        raise OSError(ctypes.get_errno(), f"cannot map {begin:#x}")
    libc.madvise(ctypes.c_void_p(begin), ctypes.c_size_t(size), mmap.MADV_NOHUGEPAGE)
    with open(content_path, "rb") as content, open(image_path, "rb") as image:
        content.readinto((ctypes.c_char * size).from_address(begin))
        libc.mmap(
            None, bitmap_size, mmap.PROT_READ, mmap.MAP_PRIVATE, image.fileno(), bitmap_offset
        )


def write(writes):
    for address, digits in writes:
        ctypes.memmove(address, bytes.fromhex(digits), len(digits) // 2)
    print(os.getpid(), flush=True)


def main():
    for component in json.loads(sys.argv[1]):
        map_component(*component)
    print("ready", flush=True)
    for line in sys.stdin:
        verb, writes = json.loads(line)
        if verb == "write":
            write(writes)
        elif os.fork() == 0:
            libc.prctl(PR_SET_PDEATHSIG, signal.SIGKILL)
            write(writes)
            signal.pause()


if __name__ == "__main__":
    main()
