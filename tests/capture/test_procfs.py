import os
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from pytest_imgdiag.capture.discovery.header_search import image_name, is_image_file, may_hold_image
from pytest_imgdiag.capture.targets.procfs import parse_maps, parse_stats
from pytest_imgdiag.snapshot.model import Mapping
from tests.support.recordings import stat_line


@pytest.mark.parametrize(
    ("text", "name", "deleted"),
    [
        ("", "", False),
        (
            "   [anon:dalvik-main space (region space)]",
            "[anon:dalvik-main space (region space)]",
            False,
        ),
        (" /dev/ashmem/dalvik-main space (deleted)", "/dev/ashmem/dalvik-main space", True),
        (" /a\r'b' $(c)\udcff", "/a\r'b' $(c)\udcff", False),
    ],
)
def test_a_mappings_name_is_the_rest_of_its_line(text, name, deleted):
    line = os.fsencode(f"12c00000-32c00000 rw-p 00001000 103:1d 42{text}\n")
    assert parse_maps(line) == [Mapping(0x12C00000, 0x32C00000, "rw-p", 4096, 42, name, deleted)]


def test_own_maps_and_stat():
    maps = Path("/proc/self/maps").read_bytes()
    assert len(parse_maps(maps)) == maps.count(b"\n")
    stat = parse_stats(Path("/proc/self/stat").read_bytes())[os.getpid()]
    assert (stat.parent, stat.has_exited, stat.is_kernel_thread) == (os.getppid(), False, False)
    (stack,) = (mapping for mapping in parse_maps(maps) if mapping.name == "[stack]")
    assert stack.start <= stat.stack_start < stack.end


@pytest.mark.parametrize("command", [") Z 1 1 (", "a\n9 (b) R 1", "", "a b"])
def test_a_command_cannot_imitate_other_fields(command):
    stats = parse_stats(stat_line(7, 3, state="S", command=command) + stat_line(8, 7))
    assert [(s.pid, s.parent, s.state) for s in stats.values()] == [(7, 3, "S"), (8, 7, "T")]
    assert stats[7].command == command


@given(st.integers(0, 200), st.binary(max_size=30))
def test_damaged_text_gives_no_more_than_its_lines(at, noise):
    maps, stat = b"1000-2000 rw-p 00000000 00:00 0 x\n" * 3, stat_line(7, 3)
    assert len(parse_maps(maps[:at] + noise + maps[at:])) in (2, 3)
    assert len(parse_stats(stat[:at] + noise + stat[at:])) <= 1


def test_the_images_of_real_devices_are_among_the_places_searched(test_data):
    samples = sorted((test_data / "samples/maps").iterdir())
    assert len(samples) == 6
    for sample in samples:
        mappings = parse_maps(sample.read_bytes())
        images = [
            m for m in mappings if m.permissions == "rw-p" and m.name.rstrip("]").endswith(".art")
        ]
        assert len(images) > 5
        assert [m for m in mappings if may_hold_image(m) and image_name(m)] == images
        files = {
            image_name(m).rpartition("/")[2].split("@")[-1] for m in mappings if is_image_file(m)
        }
        assert {image_name(m).rpartition("/")[2].split("@")[-1] for m in images} <= files
