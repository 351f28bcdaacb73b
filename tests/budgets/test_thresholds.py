from fnmatch import fnmatchcase

import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

from pytest_imgdiag.budgets.limits import Limit, parse_amount, spell
from pytest_imgdiag.budgets.reading.load import load_thresholds, thresholds_from_mapping
from pytest_imgdiag.errors import BadFileError, ThresholdError
from pytest_imgdiag.patterns import PatternSet

EXAMPLE = """\
version: 1
against: zygote
when: {image_version: "108", abi: arm64}
totals:
  dirty_bytes: 160 KiB
  dirty_objects: {max: 60, warn: 50}
classes:
  java.util.HashMap: {dirty_objects: 4}
  android.icu.*:
    dirty_object_bytes: 8 KiB
    reason: ICU caches must stay out of the image, déjà vu
fields:
  java.util.Locale.languageTag: {dirty_objects: {max: 40, growth: 5%, noise: 2}}
unlisted:
  fields: {dirty_objects: 0}
processes:
  system_server:
    totals: {dirty_bytes: 1 MiB}
all_processes:
  private_dirty_bytes: 40 MiB
zygote:
  totals: {dirty_objects: 2500}
"""


def summary(path):
    return [(rule.id, rule.line, rule.limit) for rule in load_thresholds(path).rules]


def test_every_rule_has_an_id_a_line_and_a_limit(write):
    assert summary(write(EXAMPLE)) == [
        ("dirty_bytes[totals]", 5, Limit(163840)),
        ("dirty_objects[totals]", 6, Limit(60, 50)),
        ("dirty_objects[classes:java.util.HashMap]", 8, Limit(4)),
        ("dirty_object_bytes[classes:android.icu.*]", 10, Limit(8192)),
        ("dirty_objects[fields:java.util.Locale.languageTag]", 13, Limit(40, None, 5, True, 2)),
        ("dirty_objects[unlisted:fields]", 15, Limit(0)),
        ("dirty_bytes[totals@system_server]", 18, Limit(1 << 20)),
        ("private_dirty_bytes[all_processes]", 20, Limit(40 << 20)),
        ("dirty_objects[zygote:totals]", 22, Limit(2500)),
    ]


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_a_file_reads_alike_however_it_was_saved(write, encoding, newline):
    saved = write(EXAMPLE.replace("\n", newline).encode(encoding), "saved.yaml")
    assert summary(saved) == summary(write(EXAMPLE))


def test_pure_python_yaml_reads_the_same(write, monkeypatch):
    expected = summary(write(EXAMPLE))
    monkeypatch.delattr(yaml, "CBaseLoader", raising=False)
    assert summary(write(EXAMPLE)) == expected


@pytest.mark.parametrize(
    ("text", "value"),
    [
        *((size, 65536) for size in ("64kb", "64 KiB", "64K", "'65536'", '"64 KB"', "65_536 B")),
        *(("1.5 MiB", 1572864), ("1e3", 1000), ("010", 10), ("08", 8), ("4.0", 4)),
    ],
)
def test_numbers_as_people_type_them(write, text, value):
    assert summary(write(f"totals:\n  dirty_bytes: {text}"))[0][2] == Limit(value)


@pytest.mark.parametrize(
    "text",
    ["", "true", "null", ".nan", ".inf", "1,000", "1.000", "1:30", "2025-03-01", "-1", "2.5", "5%"],
)
def test_what_is_no_limit_is_refused(write, text):
    with pytest.raises(ThresholdError, match=r"budgets\.yaml:2: .*dirty_pages.*; \w+"):
        load_thresholds(write(f"totals:\n  dirty_pages: {text}"))


@pytest.mark.parametrize(
    ("section", "typed", "name"),
    [
        ("classes", "Ljava/util/HashMap;", "java.util.HashMap"),
        ("classes", "java/util/HashMap$Node", "java.util.HashMap$Node"),
        ("classes", '"[I"', "int[]"),
        ("classes", "int[]", "int[]"),
        ("classes", "java.lang.Class<La/B;>", "java.lang.Class<a.B>"),
        *(("classes", word, word) for word in ("no", "null", "on", "14.10", "B")),
        ("fields", "Ljava/util/HashMap;->size:I", "java.util.HashMap.size"),
        ("fields", "a.B.c:int", "a.B.c"),
        ("fields", "a.B#c", "a.B.c"),
        ("causes", "class initialisation", "class_init"),
        ("causes", "Identity-Hash", "identity_hash"),
        ("causes", "static writes", "static_write"),
    ],
)
def test_names_as_people_type_them(write, section, typed, name):
    (rule,) = load_thresholds(write(f"{section}:\n  {typed}: {{dirty_objects: 0}}")).rules
    assert rule.subject.name == name


@pytest.mark.parametrize(
    ("text", "line", "message"),
    [
        ("", 1, "the file is empty; add a rule"),
        ("# only a comment", 1, "the file is empty"),
        ("version: 1", 1, "there is no rule"),
        ("- 1", 1, "must be a mapping"),
        ("version: 2\nfuture: 1", 1, "upgrade"),
        ("version: 1\ntotal: {dirty_pages: 1}", 2, "did you mean totals"),
        ("totals:", 1, "totals is empty"),
        ("totals: {}", 1, "sets no limit"),
        ("totals:\n  dirty_page: 1", 2, "did you mean dirty_pages"),
        ("totals:\n  dirty_pages: 4 KiB", 2, "without a unit"),
        ("totals: {dirty_pages: 1,000}", 1, "as in 1000"),
        ("totals:\n  dirty_bytes: {max: 1,5 MiB}", 2, "or 1.5 MiB"),
        ("totals:\n  swapped_pages: 1", 2, "depends on other processes"),
        ("totals:\n  dirty_pages: 1\n  dirty_pages: 2", 3, "also on line 2"),
        ("totals:\n  dirty_pages: {maximum: 1}", 2, "did you mean max"),
        ("totals:\n  dirty_pages: {reason: why}", 2, "add max, warn or growth"),
        ("totals:\n  dirty_pages: {max: 1, warn: 2}", 2, "never warns"),
        ("totals:\n  dirty_pages: {growth: -5%}", 2, "such as 5%"),
        ("totals:\n\tdirty_pages: 1", 2, "not tabs"),
        ("classes:\n  a.B: 4", 2, "a.B: {dirty_objects: 0}"),
        ("classes:\n  a.B: {dirty_pages: 4}", 2, "touched_pages"),
        ("classes:\n  a.B: {dirty_objects: 0, optional: maybe}", 2, "true or false"),
        ("classes:\n  a.B: {dirty_objects: 0}\n  La/B;: {sole_pages: 0}", 3, "also on line 2"),
        ("classes:\n  *.Cache: {dirty_objects: 0}", 2, "Quote a name"),
        ("classes:\n  *Cache : {dirty_objects: 0}", 2, "Quote a name"),
        ("classes: {int[]: {dirty_objects: 0}}", 1, "Quote a name"),
        ("classes:\n  [I]: {dirty_objects: 0}", 2, "Quote a name"),
        ("causes:\n  lok: {dirty_objects: 0}", 2, "did you mean lock"),
        ("all_processes: {dirty_density: 1}", 1, "has no metric"),
        ("processes:\n  a: {reason: none}", 2, "has no rule"),
        ("against: parent", 1, "zygote, image, before"),
        ("when: {sdk: 34}", 1, "image_version"),
        ("totals: {dirty_pages: 1}\n---\ntotals: {dirty_pages: 2}", 3, "second YAML document"),
        ("totals: !!python/object/apply:os.getcwd []", 1, "has no meaning"),
        ("totals: &a {dirty_pages: *a}", 1, "no anchor"),
        ("totals: " + "[" * 100 + "]" * 100, 1, "32 levels"),
        ("totals:\n" + "- " * 100_000, 2, "32 levels"),
        ("extend: absent.yaml", 1, "no file"),
        ("extend: budgets.yaml", 1, "cycle"),
        ("totals:\n  reason: caf\xe9".encode("cp1252") + b"\n", 2, "UTF-8"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_an_error_gives_file_line_and_remedy(write, text, line, message):
    path = write(text)
    with pytest.raises(ThresholdError) as raised:
        load_thresholds(path)
    assert str(raised.value).startswith(f"{path}:{line}: ")
    assert message in str(raised.value)


def test_an_alias_bomb_and_a_huge_file_are_refused(write):
    levels = [f"a{n}: &a{n} [{', '.join([f'*a{n - 1}'] * 9)}]" for n in range(1, 30)]
    with pytest.raises(ThresholdError, match="counting aliases"):
        load_thresholds(write("\n".join(["a0: &a0 x", *levels])))
    with pytest.raises(BadFileError, match="larger than the limit"):
        load_thresholds(write("#" * (9 << 20)))


def test_a_mapping_overrides_what_it_merges(write):
    text = "classes:\n  a: &a {dirty_objects: 1, sole_pages: 2}\n  b: {sole_pages: 3, <<: *a}"
    limits = {rule_id: limit.max for rule_id, _, limit in summary(write(text))}
    assert (limits["dirty_objects[classes:b]"], limits["sole_pages[classes:b]"]) == (1, 3)


def test_a_file_overrides_the_files_that_it_extends(write):
    base = write(
        "against: image\nwhen: {abi: arm}\ntotals: {dirty_pages: 1, dirty_objects: 2}", "a"
    )
    write("extend: a", "b")
    heir = write("extend: [a, b]\nwhen: {image_version: 74}\ntotals: {dirty_pages: 9}")
    (file,) = load_thresholds(heir).files
    assert (file.against, file.when) == ("image", {"abi": ["arm"], "image_version": ["074"]})
    assert [(r.limit.max, r.path, r.file) for r in file.rules] == [(9, heir, heir), (2, base, heir)]


def test_a_folder_stands_for_its_yaml_files(write, tmp_path):
    with pytest.raises(ThresholdError, match="holds no"):
        load_thresholds(tmp_path)
    paths = [write(EXAMPLE, name) for name in ("a.yml", "b.yaml", "README.md", ".#b.yaml")]
    assert [file.path for file in load_thresholds(tmp_path, paths[0]).files] == paths[:2]


def test_python_data_is_measured_against_before():
    data = {"dirty_pages": 3, "fields": {"a.B.c": {"dirty_objects": 0, "optional": True}}}
    (file,) = thresholds_from_mapping(data, "test_x").files
    assert file.against == "before"
    assert {(rule.id, rule.optional) for rule in file.rules} == {
        ("dirty_pages[totals]", False),
        ("dirty_objects[fields:a.B.c]", True),
    }
    with pytest.raises(ThresholdError, match=r"^test_x: .*did you mean dirty_pages"):
        thresholds_from_mapping({"dirty_page": 3}, "test_x")
    with pytest.raises(ThresholdError, match="dirty_pages is also under totals"):
        thresholds_from_mapping({"dirty_pages": 0, "totals": {"dirty_pages": 9}}, "test_x")


@given(st.lists(st.text("ab.*", max_size=6), max_size=6), st.text("ab.", max_size=8))
def test_patterns_agree_with_fnmatch(patterns, name):
    expected = {pattern for pattern in patterns if fnmatchcase(name, pattern)}
    assert sorted(PatternSet(patterns).matching(name)) == sorted(expected)


@given(st.integers(0, 1 << 24), st.sampled_from([1, 1024, 1 << 20]))
def test_a_written_size_reads_back(number, scale):
    assert parse_amount("dirty_bytes", spell("dirty_bytes", number * scale)) == number * scale


@pytest.mark.parametrize("bases", ["strict, other", "other, strict", "strict, base"])
def test_a_base_that_is_reached_twice_undoes_no_override(write, bases):
    write("against: image\nwhen: {abi: arm}\ntotals: {dirty_pages: 100}", "base")
    write("extend: base\nagainst: zygote\nwhen: {abi: x86}\ntotals: {dirty_pages: 5}", "strict")
    write("extend: base\ntotals: {dirty_methods: 1}", "other")
    (file,) = load_thresholds(write(f"extend: [{bases}]")).files
    assert (file.against, file.when) == ("zygote", {"abi": ["x86"]})
    assert file.rules[0].limit.max == 5
