"""The generated parts of the manual are current. ``python -m docgen`` refreshes them."""

import inspect

import pytest

import pytest_imgdiag
from docgen.pages import GENERATORS, PAGES, REGION, ROOT, SCHEMA, current_text
from docgen.python_interface import PUBLIC_MEMBERS
from docgen.transcripts import with_fresh_output
from pytest_imgdiag.tools.demo import SNAPSHOT


@pytest.mark.parametrize("path", [SCHEMA, *PAGES], ids=lambda path: str(path.relative_to(ROOT)))
def test_a_file_shows_what_the_code_has_and_prints(path):
    assert path.read_text() == current_text(path), "run `python -m docgen`, and review the change"


def test_each_generated_table_is_on_one_page():
    used = [found[2] for page in PAGES for found in REGION.finditer(page.read_text())]
    assert sorted(used) == sorted(GENERATORS)


def test_a_transcript_gets_the_real_output_and_keeps_its_cut():
    page = "```console\n$ seq 3 > n\n$ cat n\nold\n$ cat n\nold\n...\n```\n```sh\n$ exit 9\n```"
    assert with_fresh_output(page) == page.replace("old\n$", "1\n2\n3\n$").replace("old", "1")
    with pytest.raises(RuntimeError, match="exited with 2"):
        with_fresh_output("```console\n$ imgdiag check --no-such-flag\n```")


def test_types_have_their_public_members():
    with pytest_imgdiag.attach(snapshot=SNAPSHOT) as target:
        # These set some of their members when they are made.
        made = [target.report().processes[0], pytest_imgdiag.load_history("absent")]
    made.append(pytest_imgdiag.Baseline("1", []))
    for name, members in PUBLIC_MEMBERS.items():
        kind = getattr(pytest_imgdiag, name)
        known = set(dir(kind)).union(*map(inspect.get_annotations, kind.__mro__))
        known.update(*(dir(each) for each in made if isinstance(each, kind)))
        assert set(members.split()) <= known, name
