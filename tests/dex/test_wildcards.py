import re

from hypothesis import given, settings
from hypothesis import strategies as st

from pytest_imgdiag.dex.text_profile import _compile

MEANINGS = {"**": ".*", "*": "[^/]*", "?": "[^/]"}


@settings(max_examples=300)
@given(st.text("ab/*?", max_size=8), st.lists(st.text("ab/", max_size=7), min_size=5), st.data())
def test_wildcards_match_what_their_plain_translation_does(pattern, names, data):
    plain = re.sub(r"\*\*|[*?]", lambda wildcard: MEANINGS[wildcard[0]], pattern)
    names.append(data.draw(st.from_regex(plain, fullmatch=True, alphabet="ab/")))
    for name in names:
        assert bool(_compile(pattern).fullmatch(name)) == bool(re.fullmatch(plain, name))


def test_a_long_name_is_not_split_among_the_stars_in_every_way():
    for pattern in ("L**?**?**?**?**?**b;", "L*a*a*a*a*a*b;"):
        assert _compile(pattern).fullmatch(f"L{'a' * 1000}b;")
        assert not _compile(pattern).fullmatch(f"L{'a' * 1000};")
