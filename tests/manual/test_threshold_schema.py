"""An editor that has the schema and the loader agree on which threshold files are valid."""

import json
from itertools import product

import jsonschema
import pytest
import yaml

from docgen.pages import ROOT, SCHEMA
from pytest_imgdiag import ThresholdError
from pytest_imgdiag.art.contents import COUNTS
from pytest_imgdiag.budgets.accepted import COUNTED_KINDS, KINDS
from pytest_imgdiag.budgets.reading.load import thresholds_from_mapping
from pytest_imgdiag.metrics.names import METRICS
from pytest_imgdiag.tools.demo import ACCEPTED, BUDGETS

VALIDATOR = jsonschema.Draft202012Validator(json.loads(SCHEMA.read_text()))
# Each is a file, in which LIMITS stands for a mapping from a metric to a limit.
PLACES = [
    "{totals: LIMITS}",
    "{all_processes: LIMITS}",
    "{new: LIMITS, accepted: []}",
    "{classes: {a.B: LIMITS}}",
    "{fields: {a.B.c: LIMITS}}",
    "{objects: {a.B.C: LIMITS}}",
    "{causes: {jit: LIMITS}}",
    "{unlisted: {classes: LIMITS}}",
    "{unlisted: {fields: LIMITS}}",
    "{processes: {mail: {totals: LIMITS}}}",
    "{zygote: {totals: LIMITS}}",
    "{dex: {a.apk: {totals: LIMITS}}}",
    "{dex: {a.apk: {profile: p, sections: {CodeItem: LIMITS}}}}",
    "{image: {a: {totals: LIMITS}}}",
    "{image: {a: {before: b, packages: {java.*: LIMITS}}}}",
    "{image: {a: {components: {boot.art: LIMITS}}}}",
    "{image: {a: {sections: {ArtMethods: LIMITS}}}}",
]
LIMITS = [
    *(4, -1, 2.5, "4 KiB", "5%", "lots", "1,000", "none", True, {}, {"reason": "why"}),
    *({key: value} for key in ("max", "warn", "growth", "noise") for value in (3, "5%", "none")),
    {"max": 3, "optional": True},
    {"maximum": 3},
]
DETAILS = [
    *({}, {"field": "f"}, {"field": "f*"}, {"cause": "lock"}, {"cause": "jit"}),
    *({"field": "f", "cause": "lock"}, {"field": "[]", "pages": 2}, {"field": "f", "pages": 2}),
    *({"pages": 2}, {"pages": 0}, {"field": "f", "count": 2}, {"field": "f", "count": -1}),
    *({"traced": True}, {"sometimes": True}, {"in": "a"}, {"in": ["a"], "not_in": ["b"]}),
]


def is_loaded(document):
    try:
        thresholds_from_mapping(document, "test")
    except ThresholdError:
        return False
    return True


def assert_agreement(documents):
    answers = [(each, is_loaded(each), VALIDATOR.is_valid(each)) for each in documents]
    assert [(each, loaded) for each, loaded, valid in answers if loaded != valid] == []
    assert {loaded for _, loaded, _ in answers} == {True, False}


@pytest.mark.parametrize("place", PLACES)
def test_they_agree_on_every_metric_and_form_of_limit(place):
    template = json.dumps(yaml.safe_load(place))

    def document(metric, limit):
        return json.loads(template.replace('"LIMITS"', json.dumps({metric: limit})))

    metrics = [*METRICS, *COUNTS, "added_classes", "misspelt", "reason"]
    usable = [metric for metric in metrics if is_loaded(document(metric, 4))]
    assert_agreement(
        [*(document(m, 4) for m in metrics), *(document(*pair) for pair in product(usable, LIMITS))]
    )


def test_they_agree_on_accepted_entries():
    assert_agreement(
        {"new": {"dirty_objects": 0}, "accepted": [{kind: name, **details}]}
        for kind, details in product(KINDS, DETAILS)
        for name in ([2, "two"] if kind in COUNTED_KINDS else ["a.B", "a.*"])
    )


def test_they_agree_on_the_other_keys():
    texts = [
        *("version: 1", "version: 2", "against: image", "against: parent", "min_age: 10s"),
        *("min_age: soon", "when: {abi: [arm, x86]}", "when: {sdk: 34}", "known_processes: a"),
        *("known_processes: [a]", "known_processes: []", "owners: {a.*: [b, c]}", "owners: [a]"),
        *("process_groups: {a: [b]}", "causes: {lok: {dirty_objects: 0}}", "processes: {a: {}}"),
        *("processes: {a: {reason: b}}", "processes: {a: {required: true}}", "dex: {a: {}}"),
        *("processes: {a: {required: true, optional: true}}", "zygote: {new: {sole_pages: 0}}"),
        "zygote: {processes: {a: {new: {sole_pages: 0}}}}",
        *("spaces: boot_image", "spaces: [boot_image]", "spaces: [boot_image, zygote_heap]"),
        *("spaces: []", "spaces: [linear_alloc, zygote_heap, boot_image]", "spaces: [jit]"),
        "dex: {a: {sections: {Code: {bytes: 1}}}}",
        "image: {a: {abi: sparc, totals: {bytes: 1}}}",
    ]
    assert_agreement({"totals": {"dirty_pages": 1}, **yaml.safe_load(text)} for text in texts)


def test_the_schema_takes_the_shipped_files_and_refuses_an_unknown_key():
    VALIDATOR.check_schema(VALIDATOR.schema)
    for path in (ACCEPTED, BUDGETS, *ROOT.glob("thresholds/*.yaml")):
        VALIDATOR.validate(yaml.safe_load(path.read_text()))
    assert not VALIDATOR.is_valid({"total": {"dirty_pages": 1}})
