"""The package names each export twice: once for type checkers, and once to load it lazily."""

import ast
from pathlib import Path

import nearkin


def test_type_checkers_see_every_export_at_its_home():
    tree = ast.parse(Path(nearkin.__file__).read_text())
    imports = [node for node in ast.walk(tree) if isinstance(node, ast.ImportFrom)]
    homes = {
        alias.asname: node.module.removeprefix("nearkin.")
        for node in imports
        for alias in node.names
        if node.module.startswith("nearkin.")
    }
    assert homes == nearkin._HOMES
