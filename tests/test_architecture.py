import ast

from scenes import ROOT

# A module imports only from its own part and from those after it.
PARTS = [
    *("__main__", "cli", "jobs", "api", "files", "stages", "objects", "hierarchy", "points"),
    *("regions", "solvers", "features", "settings", "image", "tiling", "jit"),
    *("records", "arrays", "errors"),
]
MODULES = sorted((ROOT / "msseg").rglob("*.py"))


def imported_by(source):
    """The full name of all that is imported anywhere in it, by either kind of statement."""
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            assert not node.level, "imports are absolute"
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


def test_both_kinds_of_import_are_seen():
    source = "import msseg.cli as a\ndef f():\n    from msseg import api"
    assert list(imported_by(source)) == ["msseg.cli", "msseg.api"]


def test_imports_go_one_way():
    for path in MODULES:
        part = path.relative_to(ROOT / "msseg").parts[0].removesuffix(".py")
        for name in imported_by(path.read_bytes()) if part != "__init__" else ():
            if name.startswith("msseg.") and name != "msseg.__version__":
                assert PARTS.index(name.split(".")[1]) >= PARTS.index(part), (path, name)


def test_only_one_package_knows_the_compiler():
    for path in MODULES:
        libraries = {name.split(".")[0] for name in imported_by(path.read_bytes())}
        assert path.parent.name == "jit" or libraries.isdisjoint(["numba", "llvmlite"]), path
