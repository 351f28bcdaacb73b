import json
import struct
from functools import reduce
from importlib.resources import files
from operator import getitem

import jsonschema
import pytest

from pytest_imgdiag.errors import BadFileError
from pytest_imgdiag.metrics.from_json import report_from_json
from pytest_imgdiag.metrics.measuring.values import java_value
from tests.support.bundled import BUNDLED

SCENARIOS = [BUNDLED, "10/d-regress-zygote", "14/g-jit-zygote", "14/i-app-image"]


def as_text_and_back(document):
    return json.loads(json.dumps(document, allow_nan=False))


@pytest.mark.parametrize("scenario", SCENARIOS)
def test_a_report_survives_json(recorded, scenario):
    document = as_text_and_back(recorded(scenario).to_json(zygotes=True))
    assert report_from_json(document, "report.json").to_json(zygotes=True) == document


@pytest.mark.parametrize("scenario", SCENARIOS)
def test_a_report_fits_the_published_schema(recorded, scenario):
    schema = json.loads((files("pytest_imgdiag") / "schemas/report.schema.json").read_text())
    jsonschema.validate(as_text_and_back(recorded(scenario).to_json(detail=True)), schema)


@pytest.mark.parametrize("scenario", [BUNDLED, "10/b-zygote"])
def test_detail_adds_the_false_dirty_and_clean_classes(recorded, scenario):
    report = recorded(scenario)
    process = report.to_json(detail=True)["processes"][-1]
    assert "java.lang.Integer" not in report.to_json()["processes"][-1]["classes"]
    assert process["classes"]["java.lang.Integer"]["dirty_objects"] == 0
    for metric in ("false_dirty_objects", "false_dirty_object_bytes", "clean_objects"):
        assert sum(c[metric] for c in process["classes"].values()) == process["totals"][metric]
    assert len(process["false_dirty_method_names"]) == process["totals"]["false_dirty_methods"]


@pytest.mark.parametrize("scenario", [BUNDLED, "10/a-plain"])
def test_false_dirty_objects_are_those_that_touch_a_dirty_page(recorded, scenario):
    # Upstream counts 3,265 in a-plain, as it also tests the page after each object.
    process = recorded(scenario).processes[0]
    image = process.census.population.image
    delta = process.image_begin - image.begin
    pages = {(page.address - delta) // 4096 for page in process.pages}
    dirty = {dirty.address - delta for dirty in process.objects}
    expected = sum(
        start not in dirty
        and not pages.isdisjoint(range(start // 4096, (start + size - 1) // 4096 + 1))
        for start, size in zip(
            image.objects.addresses.tolist(), image.objects.sizes.tolist(), strict=True
        )
    )
    assert process.totals["false_dirty_objects"] == expected


def test_byte_offsets_count_the_methods_that_differ_there(recorded):
    (process,) = recorded("14/g-jit-zygote").to_json()["processes"]
    offsets = process["byte_offsets"]["methods"]
    assert max(offsets.values()) == 3
    assert set(map(int, offsets)) <= set(range(24, 32))


@pytest.mark.parametrize(
    ("document", "message"),
    [
        ([], "is not a report"),
        ({"schema": 2}, "upgrade"),
        ({"schema": 1}, "lacks 'images'"),
        ({"schema": 1, "images": 3}, "not a valid report"),
        ({"schema": 1, "images": {"a": {"components": {}}}}, "has no component"),
    ],
)
def test_what_is_no_report_is_refused_by_name(document, message):
    with pytest.raises(BadFileError, match=f"a.json.*{message}"):
        report_from_json(document, "a.json")


@pytest.mark.parametrize(
    ("place", "value", "message"),
    [
        (("warnings",), [1], "warnings cannot be"),
        (("target", "fingerprint"), 7, "fingerprint cannot be 7"),
        (("processes", 0, "name"), [], "name cannot be"),
        (("processes", 0, "age_seconds"), float("nan"), "age_seconds cannot be nan"),
        (("processes", 0, "totals"), {}, "lacks 'dirty_pages'"),
        (("processes", 0, "totals", "dirty_pages"), 10**400, "dirty_pages cannot be"),
        (("processes", 0, "totals", "dirty_bytes"), 1e308, "dirty_bytes cannot be 1e"),
        (("processes", 0, "objects", 0, "class"), {}, "class cannot be"),
        (("processes", 0, "objects", 0, "changes", 0, "differing_offsets"), ["x"], "cannot be"),
        (("processes",), [], "lacks '108-"),
    ],
)
def test_a_value_of_the_wrong_type_or_range_is_refused(recorded, place, value, message):
    document = json.loads(json.dumps(recorded(BUNDLED).to_json(zygotes=True)))
    reduce(getitem, place[:-1], document)[place[-1]] = value
    with pytest.raises(BadFileError, match=f"a.json.*{message}"):
        report_from_json(document, "a.json")


@pytest.mark.parametrize(
    ("descriptor", "raw", "value"),
    [
        ("F", struct.pack("<f", 0.1), 0.1),
        ("F", struct.pack("<f", float("nan")), "NaN"),
        ("D", struct.pack("<d", float("-inf")), "-Infinity"),
        ("J", struct.pack("<q", -(2**63)), "-9223372036854775808"),
        ("C", b"\x00\xd8", "\ud800"),
        ("Ljava/lang/Object;", bytes(4), None),
        ("[I", b"\x08\x00\xc0\x12", "0x12c00008"),
    ],
)
def test_values_are_typed_as_json_can_hold_them(descriptor, raw, value):
    assert java_value(descriptor, raw) == value
