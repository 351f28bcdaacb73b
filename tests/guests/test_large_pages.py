"""A device's image in a kernel with 16 KiB pages."""

from pytest_imgdiag.art.loading.image_files import open_image
from tests.support.command import imgdiag_json
from tests.support.planted_writes import found, int_fields, writes

PAGE = 16 << 10


def test_planted_writes_come_back_on_their_pages(arm64, firmware16, tmp_path):
    image = open_image(firmware16)
    fields = int_fields(image, 0, 40)
    written = {address // PAGE for address in fields}
    untouched = next(at for at in int_fields(image, 1, 40) if at // PAGE not in written)
    rewritten = {untouched: bytes(image.memory.read(untouched, 4))}
    with arm64.mapped_zygote(image, tmp_path) as zygote:
        pid = zygote.fork(writes(fields) | rewritten)
        report = imgdiag_json("report", "--adb", "--pid", pid)

    (child,) = report["processes"]
    assert found(child) == sorted(fields.values())
    assert len(written) < len({address >> 12 for address in fields})
    assert {(page["address"] - zygote.delta) // PAGE for page in child["pages"]} == {
        *written,
        untouched // PAGE,
    }
    totals = child["totals"]
    assert totals["dirty_bytes"] == totals["private_dirty_bytes"] == (len(written) + 1) * PAGE
    assert totals["false_dirty_pages"] == 1
