"""What the harnesses share: their form, and the edits that an input stands for."""

import copy
from collections.abc import Callable
from importlib import import_module
from random import Random
from typing import NamedTuple


class Parser(NamedTuple):
    # It has a function of the parser's name: (scratch folder, test data or None) -> Harness.
    module: str
    # The modules whose coverage guides the fuzzer. Watching slows them several times.
    watched: str
    # atheris 3.0 leaks the result of each comparison that it traces: megabytes, for a column.
    traces_comparisons: bool = True


PARSERS = {
    "image": Parser("images", "art", traces_comparisons=False),
    "snapshot": Parser("snapshots", "snapshot.file"),
    "dex": Parser("dex_files", "dex"),
    "vdex": Parser("dex_files", "dex"),
    "profile": Parser("dex_files", "dex"),
    "text-profile": Parser("dex_files", "dex"),
    "hprof": Parser("heaps", "heap"),
    "perf-data": Parser("traces", "capture.tracing"),
    "maps": Parser("texts", "capture"),
    "thresholds": Parser("texts", "budgets"),
    "rules": Parser("texts", "budgets"),
    "dirty-list": Parser("texts", "packing"),
    "history": Parser("documents", "history.run_file"),
    "report": Parser("documents", "metrics.from_json"),
}

_EDIT_SIZE, _MAX_EDITS = 4, 3
_JSON_VALUES = (
    *(None, True, False, -1, 0, 1, 2, 7, 4096, 2**31, 2**32 - 4096, 2**62, 2**63, 2**64, 10**400),
    *(0.5, 1e308, float("nan"), float("inf"), "", "x", "-1", "9" * 5000, "\0\n\ud800", "zygote"),
    *([], {}, [0], [[]], ["x"], {"x": 1}, {"x": None}, {"x": {}}),
)


class Harness(NamedTuple):
    # Inputs that ``run`` accepts. For any other, it may raise ImgdiagError and nothing else.
    seeds: list[bytes]
    run: Callable[[bytes], object]
    max_length: int = 1 << 14


def load_harness(parser, scratch, test_data):
    module = import_module(f"{__package__}.{PARSERS[parser].module}")
    return getattr(module, parser.replace("-", "_"))(scratch, test_data)


def editing(originals, run):
    """For a format that is too large or too strict for changes to arbitrary bytes to get far.

    An input's first byte picks an original, and every four bytes after it seed one edit.
    ``run`` takes the original and a random generator for each edit.
    """

    def run_edits(data):
        starts = range(1, len(data), _EDIT_SIZE)
        run(
            originals[sum(data[:1]) % len(originals)],
            [Random(data[at:][:_EDIT_SIZE]) for at in starts],
        )

    seeds = [bytes([number]) for number in range(len(originals))]
    return Harness(seeds, run_edits, 1 + _EDIT_SIZE * _MAX_EDITS)


def edit_word(content, at, random, likely=()):
    """Replace a little-endian u32 by an extreme, a near miss or one of the ``likely`` values."""
    old = int.from_bytes(content[at : at + 4], "little")
    near = (old ^ 1 << random.randrange(32), old + 4, old + 8, old - 8, old + 4096, old * 2)
    new = random.choice([0, 1, 2**31, 2**32 - 1, random.getrandbits(32), *near, *likely])
    content[at : at + 4] = (new % 2**32).to_bytes(4, "little")


def edit_json(document, random, words=()):
    """Replace, remove, repeat or rename one value, at any depth."""
    if not document:
        return
    holder, key = _any_place(document, random)
    other_holder, other_key = _any_place(document, random)
    action = random.random()
    if action < 0.1:
        del holder[key]
    elif action < 0.25 and isinstance(holder, list):
        holder.append(copy.deepcopy(holder[key]))
    elif action < 0.25:
        name = random.choice([other_key, random.choice([*words, *_JSON_VALUES])])
        holder[str(name)] = holder.pop(key)
    else:
        alike = [each for each in (*words, *_JSON_VALUES) if type(each) is type(holder[key])]
        choices = random.choice([alike, alike, _JSON_VALUES, [other_holder[other_key]]])
        holder[key] = copy.deepcopy(random.choice(choices))


def _any_place(holder, random):
    key = random.choice(list(holder) if isinstance(holder, dict) else range(len(holder)))
    if holder[key] and isinstance(holder[key], dict | list) and random.random() < 0.9:
        return _any_place(holder[key], random)
    return holder, key


def samples(test_data, *patterns):
    """The content of the small files of the test data that match."""
    paths = [path for pattern in patterns if test_data for path in sorted(test_data.glob(pattern))]
    return [path.read_bytes() for path in paths if path.stat().st_size < 1 << 14]


def written(path, content):
    path.write_bytes(content)
    return path
