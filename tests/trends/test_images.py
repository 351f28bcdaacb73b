"""Two builds' images compared, and limited by threshold files, with no process."""

import json
import re
import shutil
from importlib.resources import files
from xml.etree import ElementTree

import jsonschema
import pytest
import yaml

from pytest_imgdiag import check, load_thresholds
from pytest_imgdiag.errors import ThresholdError
from pytest_imgdiag.history.folder import load_history
from tests.budgets.reports import DEMO
from tests.support.bundled import bundled_image, write_bundled_image
from tests.support.command import imgdiag, imgdiag_json

# A class that dex2oat cannot initialise, as its initialiser calls native code.
LATE = "static long time = System.nanoTime();"
SOURCES = {
    "old": "class Kept {} class Gone {} class Late { static long time = 1; }",
    "new": f"class Kept {{}} class Fresh {{}} class Young {{}} class Late {{ {LATE} }}",
}
RULES = """
image:
  new:
    before: old
    totals: {bytes: 64 MiB, added_classes: 1, removed_classes: 1}
    components: {boot.art: {classes: 1}}
    sections: {Objects: {bytes: 32 MiB}}
    packages: {"shop*": {no_longer_initialized_classes: 0, classes: 4}}
"""
ANY_SIZE = "image: {framework: {totals: {bytes: 1 GiB}}}"
EXPECTED = {
    "bytes[image:new]": "passed",
    "added_classes[image:new]": "failed",
    "removed_classes[image:new]": "passed",
    "classes[image:new:boot.art]": "failed",
    "bytes[image:new:Objects]": "passed",
    "no_longer_initialized_classes[image:new:shop*]": "failed",
    "classes[image:new:shop*]": "passed",
}


@pytest.fixture(scope="module")
def builds(art14, tmp_path_factory):
    """Two trees from the real dex2oat, which differ in the package ``shop``."""
    folder = tmp_path_factory.mktemp("builds")
    for name, source in SOURCES.items():
        (folder / "Shop.java").write_text(f"package shop; {source}")
        art14.run("make-dex", folder / "shop.jar", folder / "Shop.java")
        options = [f"--jar={folder}/shop.jar", "--compiler-filter=verify"]
        art14.run("make-boot-image", folder / name, *options)
        for jar in ("core-oj.jar", "core-libart.jar", "fixture.jar"):
            shutil.copy(art14.root / "framework" / jar, folder / name)
    (folder / "rules.yaml").write_text(RULES)
    return folder


@pytest.fixture
def nameless(tmp_path):
    return write_bundled_image(tmp_path / "framework")


def judge(folder, text, baseline=None):
    (folder / "rules.yaml").write_text(text)
    return check(None, load_thresholds(folder / "rules.yaml"), baseline)


def test_classes_added_removed_and_no_longer_initialized(builds):
    document = imgdiag_json("compare", builds / "old", builds / "new/x86_64/boot.art")
    assert document["packages"] == {
        "shop": {
            "added_classes": ["shop.Fresh", "shop.Young"],
            "removed_classes": ["shop.Gone"],
            "no_longer_initialized_classes": ["shop.Late"],
            "newly_initialized_classes": [],
            "undecided_classes": [],
        }
    }
    assert document["warnings"] == []
    grown = [
        n for n, part in document["components"].items() if len({*part["classes"].values()}) > 1
    ]
    assert grown == ["boot-shop.art"]
    text = imgdiag("compare", builds / "old", builds / "new", "--detail").stdout
    assert "2 added, 1 removed, 1 no longer initialized" in text
    assert "no longer initialized: shop.Late" in text


def test_the_command_line_gates_a_build(builds, tmp_path):
    schema = files("pytest_imgdiag").joinpath("schemas/thresholds.schema.json").read_text()
    jsonschema.validate(yaml.safe_load(RULES), json.loads(schema))
    junit = tmp_path / "junit.xml"
    done = imgdiag(
        "check", "--thresholds", builds / "rules.yaml", "--junit", junit, "--format=json"
    )
    assert done.returncode == 1
    verdicts = json.loads(done.stdout)["verdicts"]
    assert {verdict["rule_id"]: verdict["outcome"] for verdict in verdicts} == EXPECTED
    failures = [each.text for each in ElementTree.parse(junit).findall(".//failure")]
    assert "shop: 2 (Fresh, Young)" in failures[0]
    assert "shop: 1 (Late)" in failures[2]


def test_pytest_gates_a_build(builds, pytester):
    result = pytester.runpytest_subprocess("-v", f"--imgdiag-thresholds={builds}/rules.yaml")
    result.assert_outcomes(passed=4, failed=3)
    result.stdout.fnmatch_lines(["*shop: 1 (Late)*"])


def test_the_sizes_of_two_releases_are_those_of_their_files(test_data):
    trees = [test_data / "firmware" / name for name in ("14-gsi_uq1a-arm64", "15-gsi_bp11-arm64")]
    document = imgdiag_json("compare", *trees)
    for side, tree in zip(("before", "after"), trees, strict=True):
        # image_size follows the magic, the version, two words on components, and image_begin.
        headers = {path.name: path.read_bytes()[:24] for path in tree.rglob("arm64/boot*.art")}
        sizes = {name: int.from_bytes(start[20:], "little") for name, start in headers.items()}
        found = {name: part["bytes"][side] for name, part in document["components"].items()}
        assert {name: size for name, size in found.items() if size} == sizes
        assert document["totals"]["bytes"][side] == sum(sizes.values())
    assert "<unnamed>" not in json.dumps(document["packages"])


def test_classes_without_names_are_neither_added_nor_removed(nameless, art14):
    for sides in ([nameless, art14.image], [art14.image, nameless]):
        classes = imgdiag_json("compare", *sides)["classes"]
        assert classes.pop("undecided_classes") > 1000
        assert set(classes.values()) == {0}


def test_an_image_is_compared_with_no_other_kind(nameless):
    done = imgdiag("compare", nameless, DEMO)
    assert (done.returncode, "give two images" in done.stderr) == (2, True)
    assert "no such file or folder" in imgdiag("compare", nameless, nameless / "gone").stderr
    assert (
        "found no boot image for arm" in imgdiag("compare", nameless, nameless, "--abi=arm").stderr
    )


def test_equal_to_the_limit_passes(nameless):
    size = sum(part.header.image_size for part in bundled_image().components)
    for limit, outcome in ((size, "passed"), (size - 1, "failed")):
        (verdict,) = judge(nameless.parent, f"image: {{framework: {{totals: {{bytes: {limit}}}}}}}")
        assert (verdict.value, verdict.outcome) == (size, outcome)


def test_growth_is_judged_by_a_recorded_figure(nameless):
    folder, rules = nameless.parent, "image: {framework: {totals: {classes: {growth: 0}}}}"
    assert judge(folder, rules)[0].outcome == "error"
    arguments = ["--release=1", "--history=history", "--thresholds=rules.yaml"]
    assert imgdiag("record", *arguments, cwd=folder).returncode == 0
    (verdict,) = judge(folder, rules, load_history(folder / "history").baseline("1"))
    assert (verdict.outcome, verdict.value) == ("passed", len(bundled_image().class_addresses))


@pytest.mark.parametrize(
    ("entry", "cause"),
    [
        ("file: gone, totals: {bytes: 1 GiB}", "no such file"),
        ("file: empty, sysroot: framework, totals: {bytes: 1 GiB}", "no boot image in"),
        ("file: framework/x86_64/boot.art, abi: arm, totals: {bytes: 1 GiB}", "abi: is arm"),
        ("abi: arm, totals: {bytes: 1 GiB}", "no boot image for arm"),
        ("components: {boot-fixtur.art: {bytes: 1 GiB}}", "did you mean boot-fixture.art"),
        ("sections: {Object: {bytes: 1 GiB}}", "did you mean Objects"),
        ("packages: {java.util: {classes: 99999}}", "have no name"),
        ("before: framework, totals: {added_classes: 99999}", "have no name"),
    ],
)
def test_what_cannot_be_judged_never_passes(nameless, entry, cause):
    (nameless.parent / "empty").mkdir()
    (verdict,) = judge(nameless.parent, f"image: {{framework: {{{entry}}}}}")
    assert verdict.outcome == "error"
    assert cause in verdict.headline.replace("'", "")


@pytest.mark.parametrize("lost", ["boot.art", "boot-core-libart.art"])
def test_a_lost_component_makes_no_image_smaller(nameless, lost):
    (nameless / "x86_64" / lost).unlink()
    (verdict,) = judge(nameless.parent, ANY_SIZE)
    assert verdict.outcome == "error"


@pytest.mark.parametrize("left", ["x86_64/boot-fixture.oat", "boot-fixture.vdex"])
def test_a_lost_last_extension_is_told_by_the_files_that_came_with_it(nameless, left):
    (nameless / left).touch()
    assert judge(nameless.parent, ANY_SIZE)[0].outcome == "passed"
    (nameless / "x86_64/boot-fixture.art").unlink()
    (verdict,) = judge(nameless.parent, ANY_SIZE)
    assert verdict.outcome == "error"
    assert "lacks the component boot-fixture.art" in verdict.headline


def test_android_11_without_its_whole_extension_is_no_small_image(test_data, tmp_path):
    tree = shutil.copytree(test_data / "firmware/11-wasp-arm", tmp_path / "framework")
    shutil.rmtree(tree / "system/framework/arm")
    (verdict,) = judge(tmp_path, ANY_SIZE)
    assert (verdict.outcome, "boot-ext.art" in verdict.headline) == ("error", True)


def test_a_tree_of_two_abis_is_not_judged_by_one(nameless):
    shutil.copytree(nameless / "x86_64", nameless / "x86")
    (verdict,) = judge(nameless.parent, ANY_SIZE)
    assert (verdict.outcome, "x86 and x86_64" in verdict.headline) == ("error", True)
    for choice in ("abi: x86", "file: framework/x86"):
        rules = ANY_SIZE.replace("totals", f"{choice}, totals")
        assert judge(nameless.parent, rules)[0].outcome == "passed"


def test_a_leftover_does_not_stand_in_for_a_devices_image(tmp_path):
    write_bundled_image(tmp_path / "framework/obj/framework")
    (tmp_path / "framework/system/framework").mkdir(parents=True)
    assert "no boot image in" in judge(tmp_path, ANY_SIZE)[0].headline


def test_before_is_another_build_of_the_same_kind(art14, tmp_path):
    app = art14.root / "framework/app/oat/x86_64/workload.art"
    (link := tmp_path / "latest").symlink_to(art14.root / "framework")
    for file, cause in ((art14.image, "itself"), (link, "itself"), (app, "of the same kind")):
        entry = f"file: {file}, before: {art14.image}, totals: {{no_longer_initialized_classes: 0}}"
        (verdict,) = judge(tmp_path, f"image: {{phone: {{{entry}}}}}")
        assert (verdict.outcome, cause in verdict.headline) == ("error", True)


@pytest.mark.parametrize(
    ("rule", "teams"),
    [
        ("totals: {added_classes: 0}", ["shop", "youth"]),
        ("totals: {removed_classes: 0}", ["shop"]),
        ("packages: {java.util: {classes: 0}}", ["libcore"]),
        ("components: {boot.art: {bytes: 1}}", ["libcore"]),
        ("components: {boot-shop.art: {bytes: 1}}", ["build"]),
        ("components: {boot-gone.art: {bytes: 1}}", ["memory"]),
    ],
)
def test_the_owners_are_those_of_what_was_counted(builds, tmp_path, rule, teams):
    rules = f"""
    image: {{phone: {{file: {builds}/new, before: {builds}/old, {rule}}}}}
    owners: {{shop.*: shop, shop.Young: youth, core-oj.jar: libcore, boot-shop.art: build,
      "*": memory}}
    """
    assert list(judge(tmp_path, rules)[0].owners) == teams


@pytest.mark.parametrize(
    ("section", "cause"),
    [
        ("{totals: {bytes: 1}}", "belongs under an image's name"),
        ("{out: {bytes: 1}}", "belongs under totals"),
        ("{out: {file: a}}", "has no rule"),
        ("{out: {totals: {added_classes: 0}}}", "add before:"),
        ("{out: {totals: {classes: 2k}}}", "write a whole number"),
        ("{out: {totals: {classes: 24.000}}}", "write a whole number"),
        ("{out: {totals: {classes: 1, optional: true}}}", "cannot be optional"),
        ("{out: {sections: {Objects: {classes: 1}}}}", "has no metric"),
    ],
)
def test_mistakes_are_refused(tmp_path, section, cause):
    with pytest.raises(ThresholdError, match=f"rules.yaml:1: .*{re.escape(cause)}"):
        judge(tmp_path, f"image: {section}")
