"""A text profile that no longer fits its dex counts too few pages, so no budget may rest on it."""

import pytest

from pytest_imgdiag import check, load_thresholds
from pytest_imgdiag.dex.layout.analysis import analyze_layout
from pytest_imgdiag.dex.layout.report import measure_dex
from pytest_imgdiag.errors import BadFileError
from tests.dex.builders import tiny_dex

FITTING = "LGreeter;\nHSPLGreeter;->greet(I)V\n"


@pytest.fixture
def outcome(tmp_path):
    def judge(profile, setting=""):
        (tmp_path / "app.dex").write_bytes(tiny_dex())
        (tmp_path / "profile").write_text(profile)
        entry = f"{{profile: profile, {setting} totals: {{touched_pages: 9}}}}"
        (tmp_path / "dex.yaml").write_text(f"dex:\n  app.dex: {entry}\n")
        (verdict,) = check(None, load_thresholds(tmp_path / "dex.yaml"))
        return verdict.outcome

    return judge


@pytest.mark.parametrize(
    "stale",
    [
        "LRenamed;",
        "Renamed",
        "HSPLGreeter;->renamed(I)V",
        "HSPLGreeter;->greet(J)V",
        "HSPLold/**->**(**)**",
        "HLRenamed;->*",
        "Lold/A;\nLold/B;\nLold/C;",
    ],
)
def test_stale_rules_are_an_error_unless_the_file_allows_them(outcome, stale):
    assert outcome(FITTING + stale) == "error"
    assert outcome(FITTING + stale, "stale_rules: 30%,") == "error"
    assert outcome(FITTING + stale, "stale_rules: 60%,") == "passed"


@pytest.mark.parametrize(
    "harmless",
    [
        "Ljava/lang/Object;",
        "[LGreeter;",
        "Lother/Jar;",
        "SPLGreeter;->cold()V",
        FITTING,
        "L*;\nHL*;->*\nHL**->**(**)**\nHLGreeter;->gr*(I)V",
    ],
)
def test_rules_that_hide_no_page_are_not_stale(outcome, harmless):
    assert outcome(FITTING + harmless, "stale_rules: 0%,") == "passed"


def test_a_boot_profile_fits_a_large_jar_until_a_package_moves(art14, tmp_path):
    jar, profile = art14.root / "framework/core-oj.jar", art14.root / "etc/boot-image-profile.txt"
    assert measure_dex(jar, profile).totals.touched_pages > 800
    moved = tmp_path / "moved.txt"
    moved.write_text(
        profile.read_text().replace("Ljava/util/concurrent/", "Lold/").replace("Lsun/", "Lmoon/")
    )
    with pytest.raises(BadFileError, match="stale_rules"):
        measure_dex(jar, moved)


def test_a_picture_is_still_drawn_with_a_warning(outcome, tmp_path):
    outcome(FITTING + "LRenamed;")
    (warning,) = analyze_layout(tmp_path / "app.dex", tmp_path / "profile").warnings
    assert "line 3 (LRenamed;)" in warning
