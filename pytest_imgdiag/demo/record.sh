#!/bin/bash
# Usage, as root: record.sh HOST_ART_14
# Records demo.imgsnap from the folder of a host build of ART 14. See NOTICE.
set -euo pipefail

if [[ $$ != 1 ]]; then
    exec unshare --mount --pid --fork --kill-child --mount-proc bash "$0" "$(realpath "$1")"
fi
snapshot=$(dirname "$(realpath "$0")")/demo.imgsnap

# A snapshot keeps the paths of what is mapped, so the runtime gets a neutral one.
exec {runtime}<"$1"
mount -t tmpfs tmpfs /opt
mkdir /opt/host-art
mount --no-canonicalize --bind "/proc/self/fd/$runtime" /opt/host-art

coproc /opt/host-art/bin/run-zygote text,known text,known,regress
children=()
while read -r word pid _ <&"${COPROC[0]}" && [[ $word != READY ]]; do
    [[ $word != CHILD ]] || children+=("$pid")
done
imgdiag capture --pid "good=${children[0]}" --pid "regressed=${children[1]}" --pause -o "$snapshot"
