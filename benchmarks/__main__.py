"""``python -m benchmarks [NAME...]`` prints each figure beside its target; a miss exits 1."""

import sys
from importlib import import_module

BENCHMARKS = (
    "host_children",
    "phone_like",
    "zygote_spaces",
    "many_newcomers",
    "many_objects",
    "start_up",
    "device_scale",
    "unmatched_patterns",
    "long_history",
    "hprof_histogram",
    "dex_layout",
)


def main(names: list[str]) -> int:
    if unknown := set(names) - set(BENCHMARKS):
        sys.exit(f"no benchmark {', '.join(sorted(unknown))}; there are {', '.join(BENCHMARKS)}")
    missed = 0
    for name in names or BENCHMARKS:
        for work, figure, limit, unit, basis in import_module(f"benchmarks.{name}").results():
            missed += figure > limit
            verdict = "MISSED" if figure > limit else "met"
            detail = f" ({basis})" if basis else ""
            print(f"{verdict:6} {work}: {figure:.3g} {unit}, at most {limit:g}{detail}", flush=True)
    return int(missed > 0)


sys.exit(main(sys.argv[1:]))
