"""The readers for arm, on a kernel with 16 KiB pages."""

from contextlib import closing

from pytest_imgdiag.capture.targets.adb import AdbTarget
from tests.adb.test_reader import HIGH_ADDRESSES, HOLDS_HIGH_PAGES, check_high_pages


def test_the_arm64_reader_reads_high_memory(arm64):
    with arm64.process("python3", "-c", HOLDS_HIGH_PAGES, *HIGH_ADDRESSES) as (pid, process):
        assert process.stdout.readline() == "ready\n"
        with closing(AdbTarget()) as target:
            assert target.info.abi == "aarch64"
            check_high_pages(target, pid)
