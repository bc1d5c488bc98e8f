"""The tests keep to their layout."""

import ast

from tests.helpers.harness import ROOT


def imported_names(path):
    for statement in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(statement, ast.Import | ast.ImportFrom):
            yield from (f"{getattr(statement, 'module', '')}.{alias.name}" for alias in statement.names)


def test_nothing_imports_a_test_module():
    paths = [path for folder in ("tests", "scripts", "perf") for path in (ROOT / folder).rglob("*.py")]
    found = [(path.name, name) for path in paths for name in imported_names(path) if ".test_" in name]
    assert not found, "move what they share to tests/helpers/"
