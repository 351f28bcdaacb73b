"""The maps of real phones."""

import re

import pytest

from pytest_imgdiag.capture.spaces.heap_bounds import may_hold_large_objects, named_zygote_space
from pytest_imgdiag.capture.spaces.other_spaces import dirty_mappings, other_pages
from pytest_imgdiag.capture.targets.procfs import parse_maps

# The zygote space, and the private dirty pages in it, in large objects and in LinearAlloc.
PHONES = {
    "anon-apex-icu4j-arm64": (0x72848000, 0x72BB5000, 132, 65, 279),
    "anon-apex-systemui-arm64": (0x73227000, 0x7392A000, 234, 2, 927),
    "anon-system-arm64": (0x73478000, 0x73A9B000, 90, 61, 707),
    "file-backed-arm": (0x71ABE000, 0x71C62000, 106, 3, 158),
    "libmeminfo-system_server-x86_64": (0x749F0000, 0x74B3D000, 112, 41, 435),
}


@pytest.mark.parametrize("phone", PHONES)
def test_each_space_has_its_bounds(phone, test_data):
    smaps = (test_data / f"samples/maps/{phone}.smaps").read_bytes()
    begin, end, in_space, in_large_objects, in_linear_alloc = PHONES[phone]
    mappings, dirty = parse_maps(smaps), dirty_mappings(smaps)
    pages = {each.start: each.private_dirty_bytes // 4096 for each in dirty}
    assert named_zygote_space(mappings) == (begin, end)
    assert pages[begin] == in_space
    large = [each for each in filter(may_hold_large_objects, mappings) if each.name]
    assert sum(pages.get(each.start, 0) for each in large) == in_large_objects

    rest = other_pages(dirty, [], 4096)
    assert rest["own_linear_alloc"] == in_linear_alloc
    assert sum(rest.values()) * 4 == sum(map(int, re.findall(rb"\nPrivate_Dirty: +(\d+)", smaps)))
    assert max(rest, key=rest.get) == "native_heap"


def test_a_zygote_that_has_not_forked_has_no_zygote_space(test_data):
    maps = (test_data / "samples/maps/libprocinfo-dalvik-cache-arm64.maps").read_bytes()
    assert named_zygote_space(parse_maps(maps)) is None
