"""The requests for scattered pages."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from pytest_imgdiag.capture.page_requests import PageRequests


def blocks_of(request):
    return [block for first, count in request.runs for block in range(first, first + count)]


@given(st.lists(st.integers(0, 1000), min_size=1, unique=True), st.booleans())
def test_each_page_gets_its_own_entry_and_no_other_content_is_read(pages, in_order):
    pages = sorted(pages) if in_order else pages
    requests = PageRequests.of(1, np.array(pages), 4096)
    assert blocks_of(requests.content) == pages
    answer = np.array(blocks_of(requests.entries), np.uint64).tobytes()
    assert requests.entries_in(answer).tolist() == pages


def test_near_entries_share_a_read():
    requests = PageRequests.of(1, np.array([10, 12, 40, 5000, 5001]), 4096)
    assert requests.entries.runs == [(10, 31), (5000, 2)]
