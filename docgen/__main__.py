"""Rewrites the generated parts of the manual, and the schema of threshold files."""

from docgen.pages import PAGES, ROOT, SCHEMA, current_text

for path in (SCHEMA, *PAGES):
    text = current_text(path)
    if text != path.read_text(encoding="utf-8"):
        path.write_text(text, encoding="utf-8")
        print(f"updated {path.relative_to(ROOT)}")
