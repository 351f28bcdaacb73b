"""The shape of the source tree."""

import ast
from collections import Counter, defaultdict
from pathlib import Path

PACKAGE = Path(__file__).parents[1] / "pytest_imgdiag"
MODULES = [path.relative_to(PACKAGE) for path in sorted(PACKAGE.rglob("*.py"))]
MAX_MODULES_IN_A_FOLDER = 20


def test_no_folder_has_too_many_modules():
    counts = Counter(str(path.parent) for path in MODULES if path.name != "__init__.py")
    assert "art/loading" in counts
    assert {folder: n for folder, n in counts.items() if n > MAX_MODULES_IN_A_FOLDER} == {}


def test_no_two_classes_share_a_name():
    places = defaultdict(list)
    for path in MODULES:
        for node in ast.walk(ast.parse((PACKAGE / path).read_bytes())):
            if isinstance(node, ast.ClassDef):
                places[node.name].append(f"{path}:{node.lineno}")
    assert "Report" in places
    assert {name: found for name, found in places.items() if len(found) > 1} == {}
