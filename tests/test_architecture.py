import ast
import re

from scenes import ROOT

# A module imports only from its own part and from those after it.
PARTS = [
    "__main__",
    "cli",
    "api",
    "files",
    "plots",
    "render",
    "objects",
    "merging",
    "engine",
    "points",
    "tree",
    "regions",
    "solvers",
    "features",
    "scene",
    "lookup",
    "decimals",
    "grid",
    "jit",
    "wording",
    "workers",
    "cgroups",
    "sources",
    "object_settings",
    "settings",
    "units",
    "axes",
    "extras",
    "npy",
    "arrays",
    "errors",
]


def test_imports_go_one_way():
    for path in (ROOT / "msseg").rglob("*.py"):
        part = path.relative_to(ROOT / "msseg").parts[0].removesuffix(".py")
        for node in ast.walk(ast.parse(path.read_bytes())):
            if (
                part != "__init__"
                and isinstance(node, ast.ImportFrom)
                and node.module.startswith("msseg")
            ):
                for name in node.module.split(".")[1:2] or [alias.name for alias in node.names]:
                    assert name == "__version__" or PARTS.index(name) >= PARTS.index(part), path


def test_only_one_package_knows_the_compiler():
    for path in (ROOT / "msseg").rglob("*.py"):
        if path.parent.name != "jit":
            assert not re.search(r"(import|from) (numba|llvmlite)", path.read_text("utf-8")), path
