"""Tracing through a kprobe, on arm64 with 16 KiB pages."""

import pytest

from pytest_imgdiag import MeasurementError, attach
from pytest_imgdiag.art.loading.image_files import open_image
from pytest_imgdiag.capture.targets.adb import AdbTarget
from pytest_imgdiag.capture.tracing import fault_probe
from pytest_imgdiag.capture.tracing.recorder import find_recorder
from tests.support.planted_writes import int_fields, writes
from tests.support.tracing import writers

PAGE = 16 << 10
LEFT_BEHIND = "cat /sys/kernel/tracing/kprobe_events; ls /tmp | grep imgdiag_; true"


def trace_planted_writes(guest, firmware, folder, **options):
    """Check that each page's writer is the first planted write, and return the JSON writers."""
    image = open_image(firmware)
    fields = int_fields(image, 0, 20)
    firsts = {address // PAGE: address for address in reversed(fields)}
    others = {
        at: field for at, field in int_fields(image, 1, 40).items() if at // PAGE not in firsts
    }
    restored = next(iter(others))
    zygotes = next(at for at in others if at // PAGE != restored // PAGE)
    with (
        guest.mapped_zygote(image, folder) as zygote,
        attach(adb=True, children_of=zygote.pid, **options) as target,
        target.trace() as traced,
    ):
        zygote.fork(writes(fields) | {restored: bytes(image.memory.read(restored, 4))})
        zygote.write(writes([zygotes]))
        assert "kprobes/imgdiag_" in guest.shell(LEFT_BEHIND)
    assert guest.shell(LEFT_BEHIND) == ""

    found = writers(traced.report.to_json()["processes"][0])
    expected = [("process", "changed", *fields[address]) for address in firsts.values()]
    expected += [
        ("process", "unchanged", *others[restored]),
        ("zygote", "changed", *others[zygotes]),
    ]
    keys = ("by", "effect", "image_offset", "field")
    assert sorted(tuple(writer[key] for key in keys) for writer in found) == sorted(expected)
    return found


def test_each_page_has_its_first_write(arm64, firmware16, tmp_path):
    assert len(trace_planted_writes(arm64, firmware16, tmp_path)) > 10


def test_the_handlers_that_a_kernel_has_are_probed_together(
    arm64, firmware16, tmp_path, monkeypatch
):
    """Here the first is missing, the second takes no fault, and the speculative one takes all."""
    monkeypatch.setattr(fault_probe, "HANDLERS", ("no_such_function", "ksys_sync"))
    monkeypatch.setattr(fault_probe, "SPECULATIVE_HANDLERS", ("handle_mm_fault",))
    assert find_recorder(AdbTarget(), None).probed == ("ksys_sync", "handle_mm_fault")
    assert len(trace_planted_writes(arm64, firmware16, tmp_path)) > 10


def test_a_kernel_that_refuses_the_probe_cannot_trace(arm64, monkeypatch):
    monkeypatch.setattr(fault_probe, "HANDLERS", ("no_such_function",))
    with pytest.raises(MeasurementError, match="refuses a kprobe"):
        find_recorder(AdbTarget(), None)
    assert arm64.shell(LEFT_BEHIND) == ""


def test_an_interrupt_leaves_no_probe(arm64, firmware16, tmp_path):
    with (
        arm64.mapped_zygote(open_image(firmware16), tmp_path) as zygote,
        attach(adb=True, children_of=zygote.pid) as target,
        pytest.raises(KeyboardInterrupt),
        target.trace(),
    ):
        raise KeyboardInterrupt
    assert arm64.shell(LEFT_BEHIND) == ""
