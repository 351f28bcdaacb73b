"""Reports with several zygotes, as a device has them."""

from dataclasses import replace


def with_zygotes(report, **pages_by_name):
    """A zygote of each name, with a copy of the only process as its child."""
    (process,), (zygote,) = report.processes, report.zygotes
    zygotes = [
        replace(zygote, pid=pid, name=name, totals=zygote.totals | {"differing_pages": pages})
        for pid, (name, pages) in enumerate(pages_by_name.items(), 1)
    ]
    children = [replace(process, pid=10 + each.pid, zygote_pid=each.pid) for each in zygotes]
    return replace(report, processes=children, measure_zygotes=lambda: zygotes)
