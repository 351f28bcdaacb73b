import zlib

import pytest

from pytest_imgdiag.dex import jar as jar_module
from pytest_imgdiag.dex.containers import read_dex_files
from pytest_imgdiag.dex.layout.analysis import analyze_layout
from pytest_imgdiag.errors import BadFileError
from tests.dex.builders import jar, profile_010, tiny_dex
from tests.support.command import imgdiag

BASE, SECOND, FEATURE = tiny_dex(35), tiny_dex(38), tiny_dex(39)
PROFILE = profile_010([("classes.dex", zlib.crc32(BASE))])
APK = jar({"classes.dex": BASE, "classes2.dex": SECOND, "assets/dexopt/baseline.prof": PROFILE})
FEATURE_APK, NO_CODE = jar({"classes.dex": FEATURE}), jar({"resources.arsc": b""})
METADATA = "BUNDLE-METADATA/com.android.tools.build.profiles/baseline.prof"
AAB = {
    "ar/dex/classes.dex": FEATURE,
    "base/dex/classes2.dex": SECOND,
    "base/dex/classes.dex": BASE,
    "base/assets/dex/classes.dex": b"an asset",
}
APKS = {
    "splits/ar-master.apk": FEATURE_APK,
    "splits/base-master.apk": APK,
    "splits/base-master_2.apk": APK,
    "splits/base-de.apk": NO_CODE,
    "standalones/standalone-x86.apk": APK,
}
SYSTEM_APKS = {"splits/ar-master.apk": FEATURE_APK, "system/system.apk": APK}
XAPK = {"ar.apk": FEATURE_APK, "base.apk": APK, "config.de.apk": NO_CODE}


def layout(tmp_path, entries):
    (tmp_path / "app").write_bytes(jar(entries))
    analysis = analyze_layout(tmp_path / "app", tmp_path / "app")
    return [(each.dex.name, each.pages.methods) for each in analysis.dex_files]


@pytest.mark.parametrize(
    ("entries", "base", "feature"),
    [
        ({**AAB, METADATA: PROFILE}, "base/dex/", "ar/dex/"),
        ({**AAB, "base/assets/dexopt/baseline.prof": PROFILE}, "base/dex/", "ar/dex/"),
        (APKS, "splits/base-master.apk!", "splits/ar-master.apk!"),
        (XAPK, "base.apk!", "ar.apk!"),
        ({**XAPK, "._base.apk": b"\0\5\x16\7"}, "base.apk!", "ar.apk!"),
        ({"Ar.apk": FEATURE_APK, "BASE.APK": APK}, "BASE.APK!", "Ar.apk!"),
        (SYSTEM_APKS, "system/system.apk!", "splits/ar-master.apk!"),
    ],
)
def test_each_module_counts_once_with_the_bundles_own_profile(tmp_path, entries, base, feature):
    assert layout(tmp_path, entries) == [
        (f"{base}classes.dex", 1),
        (f"{base}classes2.dex", 0),
        (f"{feature}classes.dex", 0),
    ]


def test_a_profile_is_refused_if_one_module_changed(tmp_path):
    profile = profile_010([("classes.dex", 1234), ("ar-classes.dex", zlib.crc32(FEATURE))])
    with pytest.raises(BadFileError, match=r"another dex: .*base/dex/classes\.dex has"):
        layout(tmp_path, {**AAB, METADATA: profile})


def test_an_apk_is_not_read_for_the_apks_that_it_carries():
    dex_files = read_dex_files(jar({"classes.dex": BASE, "plugin.apk": APK}), "app")
    assert [dex.name for dex in dex_files] == ["classes.dex"]


def test_the_apks_of_a_set_share_one_limit(monkeypatch):
    monkeypatch.setattr(jar_module, "MAX_INFLATED_BYTES", 3 * len(FEATURE))
    with pytest.raises(BadFileError, match="past the limit"):
        read_dex_files(jar({f"{name}.apk": FEATURE_APK for name in "abcd"}), "app")


def test_a_modules_name_stays_text(tmp_path):
    (tmp_path / "app").write_bytes(jar({'`a`"\x1b/dex/classes.dex': BASE}))
    done = imgdiag("dex", "layout", tmp_path / "app", "-o", tmp_path / "out.gp")
    assert "\x1b" not in done.stdout
    assert 'set title "_a___x1b/dex/classes.dex"' in (tmp_path / "out.gp").read_text()


@pytest.mark.parametrize(
    ("entries", "remedy"),
    [
        ({"standalones/standalone-x86.apk": APK}, "such as standalones/standalone-x86.apk"),
        ({"app/base.apk": APK}, "such as app/base.apk"),
        ({"AndroidManifest.xml": b"", "classes.jar": b""}, "Java class files"),
        ({"a/Main.class": b""}, "Java class files"),
        ({"AndroidManifest.xml": b"", "assets/plugin.apk": APK}, "If it was stripped"),
        ({"base.apk": NO_CODE}, "If it was stripped"),
    ],
)
def test_an_archive_without_dex_files_says_what_to_give(tmp_path, entries, remedy):
    with pytest.raises(BadFileError, match=f"holds no dex file: .*{remedy}"):
        layout(tmp_path, entries)
