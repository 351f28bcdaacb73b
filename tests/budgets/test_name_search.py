"""The indexes of names and of patterns agree with trying each in turn."""

import random
from difflib import get_close_matches
from fnmatch import fnmatchcase

import pytest

from pytest_imgdiag.budgets import lookup
from pytest_imgdiag.name_index import NameIndex
from pytest_imgdiag.patterns import PatternSet, prefix_of

LETTERS = "aaabbc..$?[é\ud800\n\0"


def matches(pattern, name):
    return fnmatchcase(name, pattern.replace("[", "[[]").replace("?", "[?]"))


def word(chooser):
    return "".join(chooser.choices(LETTERS, k=chooser.randrange(14)))


def pattern_like(name, chooser):
    for _ in range(chooser.randint(1, 3)):
        start = chooser.choice([0, chooser.randint(0, len(name))])
        name = f"{name[:start]}*{name[start + chooser.randrange(5) :]}"
    return name + chooser.choice(["", "", "", "b", "*"])


@pytest.mark.parametrize("seed", range(10))
def test_indexes_find_what_trying_each_finds(seed):
    chooser = random.Random(seed)
    names = [word(chooser) for _ in range(seed * 20)]
    patterns = list(dict.fromkeys(pattern_like(word(chooser), chooser) for _ in range(40)))
    patterns += [new for name in names if (new := pattern_like(name, chooser)) not in patterns]
    patterns = sorted(dict.fromkeys(patterns), key=lambda pattern: len(prefix_of(pattern)))
    index, pattern_set = NameIndex(names), PatternSet(patterns)
    for pattern in [*patterns, *names[:20], "", "*", "**"]:
        assert list(index.matching(pattern)) == [n for n in names if matches(pattern, n)]
    for name in names:
        assert pattern_set.matching(name) == [p for p in patterns if matches(p, name)]
    for typed in [*patterns[:10], ""]:
        cutoff = chooser.choice([0, 0.6, 0.75])
        expected = get_close_matches(typed, names, 1, cutoff) or [None]
        assert [index.closest(typed, cutoff)] == expected


@pytest.mark.parametrize("section", ["classes", "fields", "objects"])
def test_an_image_gives_the_same_matches_before_and_after_it_is_indexed(good, section, monkeypatch):
    def new_lookup(tries):
        monkeypatch.setattr(lookup, "_NAMES_TRIED", tries)
        return lookup.Lookup(image)

    (image,) = good.images.values()
    chooser, every = random.Random(0), list(new_lookup(10**9).matching(section, "*"))
    assert len(every) > 1000
    # The walk may come upon a path by way of another class.
    in_order = sorted if section == "objects" else list
    for tries in (0, 700):
        indexed = new_lookup(tries)
        for pattern in ["*", *(pattern_like(name, chooser) for name in chooser.sample(every, 8))]:
            expected = [name for name in every if matches(pattern, name)]
            assert in_order(indexed.matching(section, pattern)) == in_order(expected)


def test_the_names_of_fields_are_those_of_the_whole_fields(good):
    (image,) = good.images.values()
    classes = image.catalog.image.classes
    for klass in classes.by_name.values():
        names = classes.declared_field_names(klass)
        assert names == [field.name for field in classes.declared_fields(klass)]
