#!/bin/bash
# Usage, as root: record-traced.sh HOST_ART_14 SIMPLEPERF
# Records traced.imgsnap, and drafts accepted.yaml from it. See NOTICE.
# SIMPLEPERF is a confined one, as docs/reference/support.md describes.
set -euo pipefail

if [[ $$ != 1 ]]; then
    exec unshare --mount --pid --fork --kill-child --mount-proc \
        bash "$0" "$(realpath "$1")" "$(realpath "$2")"
fi
cd "$(dirname "$(realpath "$0")")"

# A snapshot keeps the paths of what is mapped, so the runtime gets a neutral one.
exec {runtime}<"$1"
mount -t tmpfs tmpfs /opt
mkdir /opt/host-art
mount --no-canonicalize --bind "/proc/self/fd/$runtime" /opt/host-art

# Without mini debug info, compiled Java frames have no names.
export ART_IMAGE=/opt/image
/opt/host-art/bin/make-boot-image $ART_IMAGE --generate-mini-debug-info

python - "$2" <<'PYTHON'
import subprocess
import sys
from dataclasses import replace

from pytest_imgdiag import attach, save_snapshot

pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
zygote = subprocess.Popen(["/opt/host-art/bin/run-zygote", "idle"], **pipes)


def wait_for(word):
    return int(next(line for line in zygote.stdout if line.startswith(word)).split()[1])


names = {}
with attach(children_of=wait_for("READY"), simpleperf=sys.argv[1], pause=True) as target:
    with target.trace() as traced:
        for name, tasks in (("good", "text,known"), ("regressed", "text,known,regress")):
            print(tasks, file=zygote.stdin, flush=True)
            names[wait_for("CHILD")] = name
    processes = [replace(each, name=names[each.pid]) for each in traced.snapshot.processes]
    save_snapshot(replace(traced.snapshot, processes=processes), "traced.imgsnap")
PYTHON
imgdiag budgets init --snapshot traced.imgsnap --name good --force -o accepted.yaml
