import json
import zlib
from xml.etree import ElementTree

import pytest

from pytest_imgdiag.budgets.reading.load import load_thresholds
from pytest_imgdiag.errors import ThresholdError
from tests.dex.builders import jar, patched, profile_010, tiny_dex
from tests.support.command import imgdiag

DEX = tiny_dex()
RULES = f"""
dex:
  app:
    file: ../app.jar
    profile: ../profile.txt
    totals: {{bytes: {2 * len(DEX)}, touched_pages: 3}}
    sections:
      CodeItem: {{bytes: 47, pages: 2}}
"""
IDS = [
    "bytes[dex:app]",
    "touched_pages[dex:app]",
    "bytes[dex:app:CodeItem]",
    "pages[dex:app:CodeItem]",
]


@pytest.fixture
def project(pytester):
    """A jar of two dex files. Each has 24 bytes of code, and needs both of its two pages."""
    (pytester.path / "app.jar").write_bytes(jar({"classes.dex": DEX, "classes2.dex": DEX}))
    (pytester.path / "profile.txt").write_text("HLGreeter;->*")
    (pytester.mkdir("thresholds") / "dex.yaml").write_text(RULES)
    return pytester.path


def check(*arguments):
    done = imgdiag("check", "--thresholds=thresholds/dex.yaml", "--format=json", *arguments)
    verdicts = json.loads(done.stdout)["verdicts"]
    assert [verdict["rule_id"] for verdict in verdicts] == IDS[: len(verdicts)]
    return done.returncode, verdicts


def outcomes(verdicts):
    return [verdict["outcome"] for verdict in verdicts]


def test_the_command_line_judges_sums_over_dex_files_without_a_process(project):
    status, verdicts = check("--junit", "junit.xml")
    assert status == 1
    assert [verdict["value"] for verdict in verdicts] == [2 * len(DEX), 4, 48, 2]
    assert outcomes(verdicts) == ["passed", "failed", "failed", "passed"]
    assert "StringId: 2 pages touched, where 2 could hold" in verdicts[1]["details"]
    assert "CodeItem: 48 B" in verdicts[2]["details"]
    assert len(ElementTree.parse("junit.xml").findall(".//testcase/failure")) == 2


def test_a_larger_page_size(project):
    rules = RULES.replace("    totals", "    page_size: 16 KiB\n    totals")
    (project / "thresholds/dex.yaml").write_text(rules)
    assert check()[1][1]["value"] == 2


def test_a_missing_file_is_an_error_for_every_rule(project):
    (project / "app.jar").unlink()
    status, verdicts = check()
    assert (status, outcomes(verdicts)) == (3, ["error"] * 4)


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("profile.txt", b"LOther;", "lists no class"),
        ("profile.txt", profile_010([("app.jar", 1)]), "made for another dex"),
        ("app.jar", patched(DEX, 8, 0), "fails its checksum"),
    ],
    ids=["no class", "another dex", "damaged dex"],
)
def test_touched_pages_that_cannot_be_counted_are_an_error(project, name, content, message):
    (project / name).write_bytes(content)
    status, verdicts = check()
    assert (status, outcomes(verdicts)[:2]) == (3, ["passed", "error"])
    assert message in verdicts[1]["headline"] + verdicts[1]["details"]


def test_a_profile_whose_hot_methods_mostly_cannot_count_is_an_error(project):
    other = DEX.replace(b"LGreeter;", b"LGreetex;")
    other = patched(other, 8, zlib.adler32(other[12:]))
    (project / "app.jar").write_bytes(jar({"classes.dex": DEX, "classes2.dex": other}))
    (project / "profile.txt").write_text("LGreeter;\nHLGreetex;->greet(I)V")
    status, verdicts = check()
    assert (status, verdicts[1]["outcome"]) == (3, "error")
    assert "the classes of 1 of its 1 hot method" in verdicts[1]["headline"]
    (project / "profile.txt").write_text("HLGreeter;->*\nHLGreetex;->greet(I)V")
    assert check()[1][1]["value"] == 2


def test_pytest_makes_an_item_of_each_rule_without_a_target(project, pytester):
    result = pytester.runpytest_subprocess("--imgdiag-thresholds=thresholds/dex.yaml", "-v")
    result.assert_outcomes(passed=2, failed=2)
    assert "thresholds/dex.yaml::bytes[dex:app:CodeItem] FAILED" in result.stdout.str()


def test_the_fixture_needs_no_target(project, pytester):
    pytester.makepyfile(
        """
        def test_figures(imgdiag_dex):
            report = imgdiag_dex("app.jar", profile="profile.txt")
            assert (report.totals.touched_pages, report.totals.fewest_pages) == (4, 2)
            assert report.sections["CodeItem"].bytes == 48
            assert imgdiag_dex("app.jar").totals.touched_pages is None
        """
    )
    pytester.runpytest_subprocess().assert_outcomes(passed=1)


def test_growth_over_a_recorded_release(project):
    rules = "dex: {app: {file: ../app.jar, totals: {bytes: {growth: 10%}}}}"
    (project / "thresholds/dex.yaml").write_text(rules)
    done = imgdiag("record", "--thresholds=thresholds/dex.yaml", "--release=1", "--history=past")
    assert done.returncode == 0, done.stderr
    assert check("--baseline=1", "--history=past")[0] == 0
    names = ("classes.dex", "classes2.dex", "classes3.dex")
    (project / "app.jar").write_bytes(jar(dict.fromkeys(names, DEX)))
    status, (verdict,) = check("--baseline=1", "--history=past")
    assert (status, verdict["readings"][0]["baseline"]) == (1, 2 * len(DEX))


@pytest.mark.parametrize(
    ("entry", "message"),
    [
        ("{sections: {CodeItems: {bytes: 1}}}", "did you mean CodeItem"),
        ("{sections: {CodeItem: {size: 1}}}", "has no metric 'size'"),
        ("{totals: {touched_pages: 1}}", "needs a profile"),
        ("{totals: {pages: 4 KiB}}", "not a size"),
        ("{totals: {bytes: 1, optional: true}}", "cannot be optional"),
        ("{totals: {bytes: 1}, page_size: 5000}", "power of two"),
        ("{bytes: 1}", "under totals"),
        ("{profile: a.prof}", "has no rule"),
    ],
)
def test_bad_rules_are_refused_with_their_line(tmp_path, entry, message):
    (tmp_path / "t.yaml").write_text(f"dex:\n  app.jar: {entry}\n")
    with pytest.raises(ThresholdError, match=f"t.yaml:2: .*{message}"):
        load_thresholds(tmp_path / "t.yaml")
