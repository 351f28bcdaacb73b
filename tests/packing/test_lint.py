import shutil

import pytest
from hypothesis import given
from hypothesis import strategies as st

from pytest_imgdiag.errors import BadFileError, UsageError
from pytest_imgdiag.packing.entries import descriptor_hash
from pytest_imgdiag.packing.grammar import Grammar
from pytest_imgdiag.packing.lint import MAX_LIST_SIZE, lint_list
from pytest_imgdiag.packing.syntax import MalformedError, parse_entry
from tests.support.command import imgdiag, imgdiag_json
from tests.support.firmware import ALL_SETS

NAMES, DESCRIPTORS, OFFSETS, PATHS = Grammar
THREAD = "dirty_obj: 202536 class 1923480625"
GROUP = "Ljava/lang/ThreadGroup;"
INTEGERS = "Ljava/lang/Integer$IntegerCache;.cache:[Ljava/lang/Integer;"


@pytest.fixture
def lint(tmp_path):
    def run(text, bins=None, grammar=None):
        (tmp_path / "list").write_bytes(text if isinstance(text, bytes) else text.encode())
        return lint_list(tmp_path / "list", bins, grammar)

    return run


def kinds(findings):
    return [(finding.line, finding.kind) for finding in findings]


@pytest.mark.parametrize(
    ("text", "grammar"),
    [
        ("# comment\n\na.B$C\nbyte[]\njava.lang.Object[]", NAMES),
        ("La/B;\n[B\n[[La/B;\n", DESCRIPTORS),
        (f"La/B;\n{THREAD} 7\n", OFFSETS),
        ("La/B;\nLa/B;.c:[La/C;.12:La/D; 4294967295\n  La/C;  3 \n", PATHS),
        ("", DESCRIPTORS),
    ],
)
def test_each_grammar_is_recognised_and_passes(lint, text, grammar):
    result = lint(text)
    assert (result.grammar, result.problems) == (grammar, [])


@pytest.mark.parametrize(
    ("line", "grammar", "message"),
    [
        ("La/B;", NAMES, "wants a dotted name: a.B"),
        ("a.B ", NAMES, "white space"),
        ("a.B # why", NAMES, "not a class name"),
        ("a.B\r", NAMES, "CRLF"),
        ("\ufeffLa/B;", DESCRIPTORS, "byte order mark"),
        ("a.B", DESCRIPTORS, "wants a descriptor: La/B;"),
        ("La/B", DESCRIPTORS, "descriptor"),
        ("La/B; 3", DESCRIPTORS, "14 QPR2"),
        (f"{THREAD} 7", DESCRIPTORS, "has no dirty_obj: lines"),
        (THREAD, OFFSETS, "sort key is required"),
        (f"    {THREAD} 7", OFFSETS, "indented"),
        (f"{THREAD} -1", OFFSETS, "sort key '-1'"),
        ("dirty_obj: 4294967296 class 1 1", OFFSETS, "below 2^32"),
        ("a.B", PATHS, "wants a descriptor: La/B;"),
        ("La/B;.c 3", PATHS, "NAME:TYPE"),
        ("La/B; high", PATHS, "sort key 'high'"),
        ("La/B;\t3", PATHS, "descriptor"),
        ("/apex/core-oj.jar La/B; 3", PATHS, "dex location"),
        ("dirty_obj: primitive [B", PATHS, "has no dirty_obj: lines"),
        ("<no path from class> 3", PATHS, "sort key"),
    ],
)
def test_what_dex2oat_cannot_read_is_named(lint, line, grammar, message):
    (problem,) = lint(f"{line}\n", grammar=grammar).problems
    assert (problem.line, problem.kind) == (1, "syntax")
    assert message in problem.message


def test_one_bad_offset_line_voids_the_others(lint):
    result = lint(f"La/B;\n{THREAD} 1\ndirty_obj: 8 class 1\n")
    assert kinds(result.problems) == [(3, "syntax"), (3, "void")]


def test_a_repeated_entry_is_only_a_note(lint):
    result = lint("La/B; 1\nLa/B; 2\n")
    assert (result.problems, kinds(result.notes)) == ([], [(2, "duplicate")])


@given(st.text("La/B;[.: 01dirty_obj\r\u0661", max_size=30), st.sampled_from(Grammar))
def test_any_line_parses_or_is_malformed(line, grammar):
    try:
        assert parse_entry(f"{line}x", grammar) is not None
    except MalformedError as error:
        assert str(error)  # noqa: PT017


def test_files_that_are_no_list_are_refused(lint, tmp_path):
    with pytest.raises(BadFileError, match="UTF-16"):
        lint("La/B;\n".encode("utf-16"))
    with pytest.raises(BadFileError, match="limit"):
        lint(b"#" * (MAX_LIST_SIZE + 1))
    with pytest.raises(BadFileError, match="cannot read"):
        lint_list(tmp_path)


def test_the_hash_is_over_modified_utf8():
    assert descriptor_hash("Ljava/lang/Thread;") == 1923480625
    assert descriptor_hash("\U00010000") == sum(
        byte * 31**power for power, byte in enumerate(reversed(b"\xed\xa0\x80\xed\xb0\x80"))
    ) % (2**32)


@pytest.mark.parametrize(
    ("line", "kind", "message"),
    [
        ("Ljava/lang/Thraed;", "unresolved", "no class java.lang.Thraed"),
        (f"{GROUP}.main:{GROUP}", "unresolved", "has no main"),
        (f"{GROUP}.mainThreadGroup:Ljava/lang/Object;", "unresolved", f"declared as {GROUP}"),
        (f"{GROUP}.systemThreadGroup:{GROUP}.parent:{GROUP}", "unresolved", "null"),
        (f"{GROUP}.systemThreadGroup:{GROUP}.nthreads:I", "unresolved", "not a reference"),
        (f"{GROUP}.0:{GROUP}", "unresolved", "not an array"),
        (f"{INTEGERS}.256:Ljava/lang/Integer;", "unresolved", "past the end"),
        (f"{INTEGERS}.3:Ljava/lang/Number;", "unresolved", "of class Ljava/lang/Integer;"),
        (f"{GROUP}.mainThreadGroup:{GROUP}.name:Ljava/lang/String;", "unmovable", "String"),
        ("Lfixture/Counters;", "unmovable", "extension"),
    ],
)
def test_paths_are_followed_as_dex2oat_does(lint, base14, line, kind, message):
    (problem,) = lint(f"{INTEGERS}.3:Ljava/lang/Integer; 1\n{line} 2\n", base14, PATHS).problems
    assert (problem.line, problem.kind) == (2, kind)
    assert message in problem.message


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("dirty_obj: 202540 class 1923480625 1", "no object starts there"),
        ("dirty_obj: 202536 instance 1923480625 1", "class Ljava/lang/Thread;"),
        ("dirty_obj: 202536 class 1 1", "hash 1923480625"),
        (f"dirty_obj: {0x76F000 + 368} class 734739653 1", "primary"),
    ],
)
def test_offsets_must_fit_the_image(lint, base14, line, message):
    problems = lint(f"dirty_obj: 80544 instance 3762934662 1\n{line}\n", base14).problems
    assert kinds(problems) == [(2, "unresolved"), (2, "void")]
    assert message in problems[0].message


def test_a_descriptor_of_the_primary_image_shifts_the_offsets(lint, base14):
    assert lint(f"Lfixture/Counters;\n{THREAD} 1\n", base14).problems == []
    assert kinds(lint(f"{THREAD} 1\nLjava/util/Objects;\n", base14).problems) == [(1, "unresolved")]


def test_offsets_are_not_checked_against_an_image_built_with_a_list(lint, bins_of):
    with pytest.raises(UsageError, match="--base-image"):
        lint(f"{THREAD} 1\n", bins_of("recordings-14/f-listed-offsets/image"))


@pytest.mark.parametrize("name", ALL_SETS[2:])
def test_shipped_lists_have_no_false_error(test_data, bins_of, name):
    shipped = test_data / "firmware" / name / "system/etc/dirty-image-objects"
    alone, with_image = lint_list(shipped), lint_list(shipped, bins_of(f"firmware/{name}"))
    assert alone.entries > 100
    assert alone.problems == []
    assert {problem.message for problem in with_image.problems} <= {"dex2oat never moves a String"}


def test_the_art_modules_list_passes(test_data):
    result = imgdiag_json(
        "dirty-list", "--lint", test_data / "samples/dirty-image-objects/art-apex-2025-03.txt"
    )
    assert (result["grammar"], result["entries"], result["problems"]) == ("paths", 608, [])


def test_the_exit_status_tells_whether_entries_would_be_ignored(art14, art10, test_data):
    mended = test_data / "recordings-14/f-listed-offsets/dirty-image-objects"
    assert imgdiag("dirty-list", "--lint", mended, "--image", art14.image).returncode == 0
    done = imgdiag("dirty-list", "--lint", art10.root / "etc/dirty-slots", "--image", art14.image)
    assert done.returncode == 1
    assert "dirty-slots:1: syntax: this release wants a descriptor" in done.stdout


def test_entries_that_could_not_be_looked_up_are_never_a_pass(art14, tmp_path):
    shutil.copytree(art14.image.parent, tmp_path / "no/jars/x86_64")
    (tmp_path / "list").write_text("Lfixture/Counters;\n")
    arguments = ("dirty-list", "--lint", tmp_path / "list", "--image", tmp_path / "no/jars/x86_64")
    done = imgdiag(*arguments)
    assert done.returncode == 3
    assert "1 entry, 1 unchecked, 0 problems" in done.stdout
    assert "give --sysroot" in done.stderr
    assert imgdiag_json(*arguments, "--sysroot", art14.root)["unchecked"] == []


def test_findings_never_replace_the_list(tmp_path):
    path = tmp_path / "list"
    path.write_text("La/B;\n")
    assert imgdiag("dirty-list", "--lint", path, "-o", path).returncode == 2
    assert path.read_text() == "La/B;\n"
