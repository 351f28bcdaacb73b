"""The phones whose kernels copy what is read also swap to zram."""

import json
import shlex

from pytest_imgdiag import measure
from pytest_imgdiag.capture.targets.adb import AdbTarget
from tests.capture.helpers import capture, pids
from tests.capture.test_copying_kernels import writes
from tests.guests.test_cached_apps import read_back, swapped_pages
from tests.support.guests.cgroups import Cgroup, swap_everything_in

READ_BACK = 40
WRITES_BACK = """
import json, os, sys
path, size, runs = json.loads(sys.argv[1])
memory = os.open(path, os.O_RDWR)
for first, count in runs:
    for address in range(first * size, (first + count) * size, 4096):
        os.pwrite(memory, os.pread(memory, 1, address), address)
"""


class CopyingTarget(AdbTarget):
    """Writes a byte back to each page just before it is read, which copies the page."""

    def _serve(self, requests):
        if not any(each.path.endswith("/mem") for each in requests):
            return super()._serve(requests)
        results = []
        for each in requests:
            if each.path.endswith("/mem"):
                command = ["python3", "-IS", "-c", WRITES_BACK, json.dumps(each)]
                assert self.run_script(shlex.join(command)).status == 0
            results += super()._serve([each])
        return results


def test_swap_hides_no_write_and_adds_no_dirty_page(amd64, art14):
    group = Cgroup(amd64, "copying")
    with amd64.zygote(art14, "idle", "text,known", cgroup=group) as zygote:
        amd64.shell(f"kill -s STOP {zygote.pid} {' '.join(map(str, zygote.children))}")
        swap_everything_in(amd64)
        child = pids(zygote.children[1])
        resident = capture(child, AdbTarget())
        group.swap_out()
        # These pages now have a frame in the zygote and a slot in the child.
        read_back(amd64, resident.processes[0].zygote, READ_BACK)
        swapped = capture(child, CopyingTarget())
    truth, process = (measure(each).process() for each in (resident, swapped))
    assert swapped_pages(swapped.processes[0]) > 500
    assert writes(process) == writes(truth)
    dirty, uncertain = (process.totals[name] for name in ("dirty_pages", "uncertain_pages"))
    assert dirty <= truth.totals["dirty_pages"] <= dirty + uncertain
    assert 0 < uncertain <= READ_BACK
