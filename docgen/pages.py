"""The files that have generated parts, and what each should hold."""

import re
from collections.abc import Callable
from pathlib import Path

from docgen import flags, metrics, python_interface, threshold_keys
from docgen.threshold_schema import threshold_schema
from docgen.transcripts import with_fresh_output

ROOT = Path(__file__).parents[1]
SCHEMA = ROOT / "pytest_imgdiag/schemas/thresholds.schema.json"
PAGES = [*sorted(ROOT.glob("*.md")), *sorted(ROOT.glob("docs/**/*.md"))]

# A page asks for one of these by its name, as in <!-- generated: causes -->.
GENERATORS: dict[str, Callable[[], str]] = {
    generate.__name__: generate
    for generate in (
        flags.commands,
        flags.ini_keys,
        flags.pytest_flags,
        flags.target_flags,
        flags.upstream_flags,
        metrics.causes,
        metrics.metrics,
        metrics.runtime_owned,
        python_interface.errors,
        python_interface.fixtures,
        python_interface.functions,
        python_interface.hooks,
        python_interface.types,
        threshold_keys.dex_keys,
        threshold_keys.entry_keys,
        threshold_keys.file_keys,
        threshold_keys.image_keys,
        threshold_keys.limit_keys,
        threshold_keys.process_keys,
        threshold_keys.when_keys,
    )
}
REGION = re.compile(r"^(<!-- generated: (\w+) -->\n).*?^(<!-- end -->)", re.DOTALL | re.MULTILINE)


def current_text(path: Path) -> str:
    """Return what the file should hold for the code as it is now."""
    if path == SCHEMA:
        return threshold_schema()
    page = path.read_text(encoding="utf-8")
    return with_fresh_output(REGION.sub(lambda m: f"{m[1]}{GENERATORS[m[2]]()}\n{m[3]}", page))
