"""The package's modules form layers."""

import ast
import graphlib
from pathlib import Path

import kiln


def imports_of(path):
    """The package's own modules, even if they are imported in a function or only for types."""
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.ImportFrom) and node.level:
            for name in [node.module] if node.module else [alias.name for alias in node.names]:
                yield name if path.with_stem(name).exists() else "__init__"


def test_no_modules_import_each_other():
    imports = {path.stem: {*imports_of(path)} for path in Path(kiln.__file__).parent.glob("*.py")}
    assert "_call" in imports["__init__"]
    graphlib.TopologicalSorter(imports).prepare()  # raises CycleError, which names the modules
