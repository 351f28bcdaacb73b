"""``when``: the images and targets to which a threshold file applies."""

from collections.abc import Mapping

from pytest_imgdiag.budgets.limits import parse_amount
from pytest_imgdiag.budgets.reading.yaml_tree import Node
from pytest_imgdiag.errors import MeasurementError
from pytest_imgdiag.metrics.report import ImageInfo, Report
from pytest_imgdiag.patterns import matches

IMAGE_ID = "image_id"
KEYS = ("image_version", "abi", "pointer_size", "page_size", "fingerprint", IMAGE_ID)
# What Android's properties and uname call ART's instruction sets.
_ABI_SYNONYMS = {
    "arm64-v8a": "arm64",
    "aarch64": "arm64",
    "armeabi-v7a": "arm",
    "x86-64": "x86_64",
}

# A value is None where the target did not tell it.
Facts = Mapping[str, object]


def read_conditions(node: Node) -> dict[str, list[str]]:
    conditions = {}
    for key, entry in node.entries("when", 'when: {image_version: "108"}', KEYS).items():
        try:
            conditions[key] = [_normal(key, text) for text in entry.texts(key)]
        except ValueError as error:
            raise entry.error(f"{key} is not a number of bytes; {error}") from error
    return conditions


def mismatch(when: Mapping[str, list[str]], facts: Facts) -> str | None:
    """Why a file does not apply, or ``None`` if it does."""
    for key, patterns in when.items():
        value = facts[key]
        if value is not None and not any(matches(p, _normal(key, str(value))) for p in patterns):
            return f"{key} is {value}, not {' or '.join(patterns)}"
    for key in when:
        if facts[key] is None:
            raise MeasurementError(f"the {key} is not known, so `when` cannot be decided")
    return None


def build_condition(when: Mapping[str, list[str]], facts: Facts, lists_writes: bool) -> str | None:
    """Return the key by which a file is for another build of this device, if it is.

    A file that lists writes has its ``abi`` from ``init``, and an update may change an app's ABI.
    """

    def holds(key: str, patterns: list[str], value: object) -> bool:
        return any(matches(pattern, _normal(key, str(value))) for pattern in patterns)

    failing = [key for key, patterns in when.items() if not holds(key, patterns, facts[key])]
    if "fingerprint" in failing:
        # A fingerprint is BRAND/PRODUCT/DEVICE:RELEASE/BUILD...
        devices = [pattern.partition(":")[0] for pattern in when["fingerprint"]]
        if not holds("fingerprint", devices, str(facts["fingerprint"]).partition(":")[0]):
            return None
    of_build = {"image_version", "fingerprint", IMAGE_ID} | ({"abi"} if lists_writes else set())
    return failing[0] if failing and set(failing) <= of_build else None


def image_facts(image: ImageInfo) -> Facts:
    return {
        "image_version": image.image_version,
        "abi": image.abi,
        "pointer_size": image.pointer_size,
    }


def facts_of(report: Report, image: str) -> Facts:
    """Return what ``when`` is compared with, for one image of a report."""
    target = report.target
    own = {IMAGE_ID: image, "page_size": target.page_size, "fingerprint": target.fingerprint}
    return {**image_facts(report.images[image]), **own}


def _normal(key: str, text: str) -> str:
    if key == "image_version":
        return text.zfill(3) if text.isdigit() else text
    if key == "abi":
        return _ABI_SYNONYMS.get(text.lower(), text.lower())
    return text if key in ("fingerprint", IMAGE_ID) else str(parse_amount("bytes", text))
