import ast
import subprocess
import sys
from pathlib import Path

import pytest

import scplug

ROOT = Path(scplug.__file__).parent
PUBLIC = tuple(f"scplug.{name}" for name in ("tl", "pp", "pl", "get", "metrics", "datasets"))


def imports(path):
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            assert node.level == 0, f"{path} has a relative import"
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


def reachable(paths):
    """Everything that these files import, directly or through other files of scplug."""
    found, pending = set(), list(paths)
    while pending:
        for name in set(imports(pending.pop())) - found:
            found.add(name)
            parts = name.split(".")
            candidates = (ROOT.parent.joinpath(*parts[:n]).with_suffix(".py") for n in range(2, len(parts) + 1))
            pending += [path for path in candidates if path.exists()]
    return found


@pytest.mark.parametrize(
    ("layer", "forbidden"),
    [("_core", (*PUBLIC, "scplug._methods", "matplotlib")), ("_methods", (*PUBLIC, "anndata", "scanpy", "matplotlib"))],
)
def test_imports_point_one_way(layer, forbidden):
    names = reachable((ROOT / layer).rglob("*.py"))
    assert "numpy" in names
    assert [name for name in names if name.startswith(forbidden)] == []


def test_import_compiles_nothing_and_needs_no_dask():
    script = """
import sys
sys.modules["dask"] = sys.modules["distributed"] = sys.modules["imblearn"] = None
import numba, scplug
modules = [module for name, module in sys.modules.items() if name.startswith("scplug")]
kernels = [item for module in modules for item in vars(module).values() if numba.extending.is_jitted(item)]
assert kernels and not any(kernel.signatures for kernel in kernels)
"""
    subprocess.run([sys.executable, "-c", script], check=True, cwd=ROOT.parent)
