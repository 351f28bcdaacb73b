import re
import struct
import zlib

import pytest

from pytest_imgdiag.dex.binary_profile import read_binary_profile
from pytest_imgdiag.dex.class_data import read_members
from pytest_imgdiag.dex.containers import read_dex_files
from pytest_imgdiag.dex.layout.analysis import analyze_layout
from pytest_imgdiag.dex.profiles import select
from pytest_imgdiag.errors import BadFileError
from tests.dex import builders
from tests.dex.builders import jar, patched, profile_010, tiny_dex

DEX = tiny_dex()
CRC = zlib.crc32(DEX)


@pytest.fixture
def kept(tmp_path):
    """The counts of classes and methods that a profile keeps of each dex."""

    def apply(profile, container=DEX):
        (tmp_path / "app").write_bytes(container)
        (tmp_path / "profile").write_bytes(
            profile.encode() if isinstance(profile, str) else profile
        )
        analysis = analyze_layout(tmp_path / "app", tmp_path / "profile")
        return [(each.pages.classes, each.pages.methods) for each in analysis.dex_files]

    return apply


def dumped(dump):
    """Each dex of ``profman --dump-only`` as its checksum, classes and hot methods."""
    pattern = r"\[checksum=(\w+)\][^\n]*\n\thot methods: (.*?)\n\tstartup.*?classes: ([\d,]*)"
    return [
        (
            int(checksum, 16),
            set(map(int, re.findall(r"\d+", classes))),
            set(map(int, re.findall(r"(\d+)\[", methods))),
        )
        for checksum, methods, classes in re.findall(pattern, dump, re.DOTALL)
    ]


def listed(path):
    profile = read_binary_profile(path.read_bytes(), path.name)
    return [(entry.checksum, entry.classes, entry.hot_methods) for entry in profile]


@pytest.mark.parametrize(
    ("runtime", "name"),
    [
        ("art10", "firmware/9-hoki-arm/system/etc/boot-image.prof"),
        ("art10", "firmware/10-aospex-arm64/system/framework/services.jar.prof"),
        ("art10", "samples/profiles/apk/PartnerSetupPrebuilt.baseline.prof"),
        ("art14", "firmware/12-bonito-arm64/system/framework/services.jar.prof"),
        ("art14", "firmware/16-nuwa-arm64/system/etc/boot-image.prof"),
        ("art14", "samples/profiles/jar-android-15/org.apache.http.legacy.jar.prof"),
        ("art14", "recordings-14/profiles/app-inline-caches.prof"),
    ],
)
def test_binary_profiles_agree_with_profman(request, test_data, runtime, name):
    path = test_data / name
    dump = request.getfixturevalue(runtime).run("profman", "--dump-only", f"--profile-file={path}")
    assert dumped(dump)
    assert listed(path) == dumped(dump)


def test_version_009_agrees_with_profman(art10, test_data, tmp_path):
    """No profman here reads 009, but with a single dex its layout is 010's."""
    path = test_data / "firmware/8.1-dragon-arm64/system/framework/services.jar.prof"
    data = path.read_bytes()
    assert data[4:9] == b"009\0\1"
    (tmp_path / "010").write_bytes(data.replace(b"009", b"010", 1))
    assert listed(path) == dumped(
        art10.run("profman", "--dump-only", f"--profile-file={tmp_path}/010")
    )


def test_version_009_has_each_header_before_its_data():
    body = b"".join(zlib.decompress(profile_010([(key, 5)])[17:]) for key in ("a", "b"))
    packed = zlib.compress(body)
    profile = b"pro\x00009\0" + struct.pack("<B2I", 2, len(body), len(packed)) + packed
    entries = read_binary_profile(profile, "f")
    assert [(e.key, e.classes, e.hot_methods) for e in entries] == [
        ("a", {1}, {0}),
        ("b", {1}, {0}),
    ]


@pytest.mark.parametrize(
    ("name", "jar_name"),
    [
        ("core-015", "core-oj.jar"),
        ("core-016", "core-libart.jar"),
        ("app-saved", "workload.jar"),
        ("app-inline-caches", "workload.jar"),
    ],
)
def test_a_binary_profile_selects_what_its_text_dump_does(art14, test_data, name, jar_name):
    dex_files = read_dex_files((art14.root / "framework" / jar_name).read_bytes(), jar_name)
    members = list(map(read_members, dex_files))
    (binary,), (text,) = (
        select(test_data / f"recordings-14/profiles/{name}.{suffix}", dex_files, members)[0]
        for suffix in ("prof", "classes-and-methods.txt")
    )
    for from_binary, from_text in zip(binary, text, strict=True):
        assert from_binary.any()
        assert from_binary.tolist() == from_text.tolist()


@pytest.mark.parametrize("name", ["art-boot-image-profile.txt", "art-preloaded-classes"])
def test_shipped_text_profiles(art14, test_data, name):
    jar_path = art14.root / "framework/core-libart.jar"
    (each,) = analyze_layout(jar_path, test_data / "samples/profiles/text" / name).dex_files
    assert 100 < each.pages.classes < each.dex.header.class_defs_size


def test_every_line_of_an_app_baseline_profile_is_understood(kept, test_data):
    text = (test_data / "samples/profiles/text/nowinandroid-baseline-prof.txt").read_text()
    assert kept(f"{text}\nLGreeter;") == [(1, 0)]


@pytest.mark.parametrize(
    ("text", "methods"),
    [
        ("LGreeter;", 0),
        ("Greeter", 0),
        ("LGreeter;\nHSPLGreeter;->greet(I)V", 1),
        ("\ufeff# why\r\n\r\n LGreeter; \r\nHLGreeter;->greet(I)V # hot\r\n", 1),
        ("{app}LGreeter;\n{app}HLGreeter;->greet(I)V+]LA;LB;,LC;", 1),
        ("LGreeter;\nSPLGreeter;->greet(I)V", 0),
        ("LGreeter;\nHLGreeter;->greet(J)V", 0),
        ("HLGreeter;->*", 1),
        ("L**;\nHSPL**->**(**)**", 1),
        ("LGr??ter;\nHLG*;->g*(?)V", 1),
        ("LG*;\nHLG*;->x*(**)**", 0),
        ("HSPL**->**(**)**", 1),
        ("HSPLGreeter;->**(**)**", 1),
        ("HSPLG*;->greet(I)V", 1),
        ("H**;->**(**)**", 1),
        ("H**->**(**)**", 1),
        ("H*;->*(*)*", 1),
        ("H?Greeter;->greet(?)?", 1),
        ("HS*eter;->greet(I)V", 1),
        ("**;", 0),
        ("LGreeter;@app,other\nHLGreeter;->greet(I)V@app", 1),
        ("LGreeter;\n[La b;\nH[La;->clone()La;\nHLa b;->c d(La b;I)La b;+]La b;Lc d;", 0),
    ],
)
def test_text_rules(kept, text, methods):
    assert kept(text) == [(1, methods)]


@pytest.mark.parametrize("space", [" ", "\u00a0", "\u2003", "\u202f"])
def test_names_can_hold_the_spaces_of_dex_040(kept, monkeypatch, space):
    owner, method = f"LGree{space}ter;", f"greets{space}you"
    names = {"LGreeter;": owner, "greet": method}
    monkeypatch.setattr(builders, "STRINGS", [names.get(text, text) for text in builders.STRINGS])
    assert kept(f"HSP{owner}->{method}(I)V\n{owner}\n", tiny_dex(40)) == [(1, 1)]


def test_only_two_stars_cross_a_package(art14, tmp_path):
    def classes(rule):
        (tmp_path / "rules").write_text(rule)
        path = art14.root / "framework/core-libart.jar"
        return analyze_layout(path, tmp_path / "rules").dex_files[0].pages.classes

    direct, nested = classes("Llibcore/net/*;"), classes("Llibcore/net/*/**;")
    assert classes("Llibcore/net/**") == direct + nested


def test_a_profile_fits_a_renamed_archive_and_a_dex_taken_out_of_it(kept):
    profile = profile_010([("base.apk", CRC)])
    assert kept(profile, jar({"classes.dex": DEX})) == [(1, 1)]
    assert kept(profile) == [(1, 1)]


def test_an_apk_gives_its_baseline_profile(kept):
    profile = profile_010([("classes2.dex", CRC)])
    entries = {"classes.dex": tiny_dex(39), "classes2.dex": DEX}
    apk = jar({**entries, "assets/dexopt/baseline.prof": profile})
    assert kept(apk, apk) == [(0, 0), (1, 1)]


@pytest.mark.parametrize("keys", [("a.apk", "a.apk!classes2.dex"), ("classes.dex", "classes2.dex")])
def test_a_profile_is_refused_if_one_dex_of_the_archive_changed(kept, keys):
    apk = jar({"classes.dex": DEX, "classes2.dex": tiny_dex(39)})
    with pytest.raises(BadFileError, match=r"another dex: .*!classes2.dex has checksum"):
        kept(profile_010(list(zip(keys, (CRC, 1234), strict=True))), apk)


@pytest.mark.parametrize(
    ("profile", "message"),
    [
        (profile_010([("base.apk", 0xABC)]), r"made for another dex.*00000abc \(base.apk\)"),
        (profile_010([("base.apk", CRC)])[:-3], "truncated or damaged"),
        (patched(profile_010([("base.apk", CRC)]), 9, 1 << 30), "past the limit of 64 MiB"),
        (b"pro\x00005\0", "version '005'"),
        (b"prm\x00002\0", "give the .prof file"),
        (jar({"classes.dex": DEX}), "holds no profile"),
        ("LGr\xfc\xdfer;".encode("latin-1"), "nor UTF-8 text"),
        ("", "is empty: the profile lists no class"),
        ("# nothing yet\n", "is empty"),
        (profile_010([]), "is empty"),
        (b"pro\x00010\0" + bytes(9), "is empty"),
        (b"pro\x00015\0" + struct.pack("<5IH", 1, 0, 28, 2, 0, 0), "is empty"),
        (jar({"assets/dexopt/baseline.prof": profile_010([])}), "baseline.prof is empty"),
        ("HLGreeter;->greet(I)V and more", "not a profile rule"),
        ("HLGreeter;->greet(I, I)V", "not a profile rule"),
        ("HLGreeter;->greet(I)", "not a profile rule"),
        ("LGreeter; LOther;", "not a profile rule"),
        ("LOther;", "lists no class"),
        ("HLG*;->x*(**)**", "lists no class"),
        ("HLGreeter;->greet(I)V", "only if its class is listed too"),
        ("LGreeter;\nXLGreeter;->greet", "profile:2: .* is not a profile rule"),
        ("L*a*a*a*a*a*a*;", "past the limit of 6"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_profiles(kept, profile, message):
    with pytest.raises(BadFileError, match=message):
        kept(profile)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16-le", "utf-16-be"])
def test_text_as_windows_saves_it_and_cat_joins_it(kept, encoding):
    assert kept("\ufeffL**;\r\n\ufeffHSPL**->**(**)**\r\n".encode(encoding)) == [(1, 1)]
