from contextlib import suppress
from random import Random

import pytest

from pytest_imgdiag.errors import ImgdiagError
from tests.fuzz.harness import PARSERS, load_harness


@pytest.mark.parametrize("parser", PARSERS)
def test_each_harness_accepts_its_seeds_and_survives_a_change(parser, tmp_path):
    harness = load_harness(parser, tmp_path, None)
    assert harness.seeds
    for seed in harness.seeds:
        harness.run(seed)
    for number in range(3):
        with suppress(ImgdiagError):
            harness.run(harness.seeds[-1] + Random(number).randbytes(8))
