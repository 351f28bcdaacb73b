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

# The zygote loads this class itself, so its objects lie in the zygote's heap.
export ART_CLASSPATH=/opt/image/shop.jar
cat >/opt/image/Prices.java <<'JAVA'
package shop;

public final class Prices {
    static final long[] TABLE = new long[4096];

    public static void main(String[] args) {}

    public static final class Update {
        public static void main(String[] args) {
            for (int i = 1; i < 5; i++) TABLE[i * 512] = i;
        }
    }
}
JAVA
/opt/host-art/bin/make-dex $ART_CLASSPATH /opt/image/Prices.java

python - "$2" <<'PYTHON'
import os
import subprocess
import sys
from dataclasses import replace

from pytest_imgdiag import attach, save_snapshot

pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
# The zygote's heap holds its environment, so that is a neutral one too.
environment = {"PATH": "/usr/bin:/bin", **{k: v for k, v in os.environ.items() if k[:4] == "ART_"}}
warm = "--warm=preload,collections,shop.Prices"
zygote = subprocess.Popen(["/opt/host-art/bin/run-zygote", warm, "idle"], cwd="/", env=environment, **pipes)


def wait_for(word):
    return int(next(line for line in zygote.stdout if line.startswith(word)).split()[1])


names = {}
with attach(children_of=wait_for("READY"), simpleperf=sys.argv[1], pause=True) as target:
    with target.trace() as traced:
        for name, more in (("good", ""), ("regressed", ",regress,shop.Prices$Update")):
            print(f"text,known{more}", file=zygote.stdin, flush=True)
            names[wait_for("CHILD")] = name
    processes = [replace(each, name=names[each.pid]) for each in traced.snapshot.processes]
    save_snapshot(replace(traced.snapshot, processes=processes), "traced.imgsnap")
PYTHON
imgdiag budgets init --snapshot traced.imgsnap --name good --force -o accepted.yaml
