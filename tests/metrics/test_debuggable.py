"""Real children that were forked with and without the flag of a debuggable app."""

from pytest_imgdiag import attach
from pytest_imgdiag.metrics.measuring.debuggable import is_debuggable
from tests.support.phone import DEBUGGABLE, start_app, start_phone


def test_only_a_debuggable_app_is_said_to_be_one(art, phone_jar, running):
    zygote = running(start_phone(art, phone_jar))
    pids = [start_app(zygote, "app", "ordinary", flags) for flags in (0, DEBUGGABLE)]
    release, debuggable = running(attach(pids)).report().processes
    assert (is_debuggable(release), release.warnings) == (False, [])
    assert is_debuggable(debuggable)
    assert debuggable.totals["dirty_pages"] > release.totals["dirty_pages"] + 200
    (warning,) = debuggable.warnings
    moved = debuggable.causes["method_linking"]
    assert f"debuggable app: ART took {moved['dirty_methods']:,} methods" in warning
    assert f"dirtied {moved['touched_pages']:,} pages" in warning
