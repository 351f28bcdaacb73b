"""What a recorder writes. A snapshot's stored trace is edited with the snapshot."""

from pytest_imgdiag.capture.tracing.perf_data import read_perf_data
from tests.fuzz.harness import Harness
from tests.support.tracing import recorded_output


def perf_data(scratch, test_data):
    seeds = [recorded_output(name) for name in ("simpleperf-15", "simpleperf-12")]
    return Harness(seeds, read_perf_data, 1 << 16)
