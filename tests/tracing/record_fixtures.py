"""Records one fixture with a real simpleperf. fixtures/README.md says how to run it."""

import json
import lzma
import sys
from pathlib import Path
from unittest.mock import patch

from pytest_imgdiag.capture.tracing import recorder
from tests.support.apps import Apps
from tests.support.host_art import HostArt
from tests.support.tracing import FIXTURES, RECORDED_TASKS, recorded_zygote, trace_children


def main(name, simpleperf, runtime, folder):
    with (
        recorded_zygote(Apps(HostArt(runtime), Path(folder))) as zygote,
        patch.object(recorder, "read_perf_data", wraps=recorder.read_perf_data) as reader,
    ):
        trace_children(zygote, *RECORDED_TASKS, simpleperf=simpleperf)
    (FIXTURES / f"{name}.data.xz").write_bytes(lzma.compress(*reader.call_args.args))
    index = FIXTURES / "pids.json"
    pids = json.loads(index.read_text()) if index.exists() else {}
    index.write_text(json.dumps({**pids, name: [zygote.pid, *zygote.children[1:]]}) + "\n")


if __name__ == "__main__":
    main(*sys.argv[1:])
