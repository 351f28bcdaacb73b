"""A user's mistake with the library ends in an ImgdiagError that names it."""

import pytest

import pytest_imgdiag as imgdiag
from tests.budgets.reports import DEMO


@pytest.fixture(scope="module")
def snapshot():
    return imgdiag.load_snapshot(DEMO)


@pytest.mark.parametrize("which", [None, "absent", 0])
def test_a_process_that_is_not_the_only_match_raises_both_kinds(snapshot, which):
    with pytest.raises(imgdiag.UsageError, match="the report has good") as raised:
        imgdiag.measure(snapshot).process(which)
    assert isinstance(raised.value, LookupError)


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda s: imgdiag.measure("run.imgsnap"), "snapshot must be a Snapshot.*not str"),
        (lambda s: imgdiag.measure(s, before=imgdiag.measure(s)), "before must be.*not Report"),
        (lambda s: imgdiag.save_snapshot("run.imgsnap", s), "snapshot must be a Snapshot"),
        (lambda s: imgdiag.save_snapshot(s, None), "path must be a path"),
        (lambda s: imgdiag.load_snapshot(s), "path must be a path, not Snapshot"),
    ],
)
def test_an_argument_of_the_wrong_kind_is_named(snapshot, mistake, message):
    with pytest.raises(imgdiag.UsageError, match=message) as raised:
        mistake(snapshot)
    assert isinstance(raised.value, TypeError)


def test_a_place_in_a_heap_is_a_path_an_address_or_an_object(art14):
    with pytest.raises(imgdiag.UsageError, match="place must be a path"):
        imgdiag.load_heap(art14.image).find(None)


def test_a_nul_in_the_path_of_a_snapshot_to_save(snapshot):
    with pytest.raises(imgdiag.BadFileError, match="it is no valid path"):
        imgdiag.save_snapshot(snapshot, "a\0b.imgsnap")


def test_a_release_that_is_given_as_a_number(tmp_path):
    with pytest.raises(imgdiag.UsageError, match="a release's name must be text, not int"):
        imgdiag.load_history(tmp_path).baseline(14)
