"""A user's Python code, named as `file.py:name` or `module:name`: loading it, and noticing when it is edited."""

import ast
import importlib
import importlib.util
import os
import re
import runpy
import sys
import sysconfig
from collections.abc import Callable, Iterator
from pathlib import Path

from vqagen.core.errors import InputError, first_line
from vqagen.core.hashing import digest, file_digest


def names_python_object(spec: str) -> bool:
    return bool(re.search(r":\w+$", spec)) and not Path(spec).exists()


def _import_folder(place: str) -> Path:
    return Path(os.path.abspath(place)).parent if place.endswith(".py") else Path.cwd()


def python_object(spec: str) -> Callable:
    place, _, name = spec.rpartition(":")
    sys.path.append(str(_import_folder(place)))
    try:
        found = runpy.run_path(place) if place.endswith(".py") else vars(importlib.import_module(place))
    except (ImportError, OSError, SyntaxError) as error:
        raise InputError(f"Cannot load {place}: {first_line(error)}.") from error
    if not callable(found.get(name)):
        raise InputError(f"{place} has no function or class called {name}.")
    return found[name]


def code_digests(spec: str) -> dict[str, str]:
    """Of the file that `spec` names, and of the user's files that it imports, however indirectly.

    Installed libraries are left out, unless `spec` itself is in one. Comments and layout do not count.
    """
    place = spec.partition(":")[0] if ".py:" not in spec else spec.rpartition(":")[0]
    folders = [_import_folder(place), *(Path(entry).absolute() for entry in sys.path)]
    own_package = None if place.endswith(".py") else place.partition(".")[0]
    if own_package:
        folders = [*_folders_holding(own_package), *folders]
    waiting = [(Path(place).name, Path(place))] if own_package is None else list(_module_files(place, folders))
    users_folders = [folder for folder in folders if not _is_installed(folder)]
    digests: dict[str, str] = {}
    while waiting:
        name, path = waiting.pop()
        if (label := f"the code in {name}") in digests or not path.is_file():
            continue
        digests[label] = module_digest(path)
        for module in _imported_modules(path, name):
            package = module.partition(".")[0]
            if package != "vqagen":
                waiting += _module_files(module, folders if package == own_package else users_folders)
    return dict(sorted(digests.items()))


def watch_imports() -> Callable[[], dict[str, str]]:
    """For imports that reading the code cannot find. Gives the digests of the user's modules loaded from now on."""
    before = set(sys.modules)

    def loaded_since() -> dict[str, str]:
        added = [module for name, module in list(sys.modules.items()) if name not in before]
        files = [Path(file) for module in added if (file := getattr(module, "__dict__", {}).get("__file__"))]
        ours = Path(__file__).parents[1]
        return {
            str(file): module_digest(file)
            for file in files
            if file.suffix == ".py" and not _is_installed(file) and not file.is_relative_to(ours) and file.is_file()
        }

    return loaded_since


def _parsed(path: Path) -> ast.Module | None:
    """A file that is imported only on some machines need not be valid on this one."""
    try:
        return ast.parse(path.read_bytes())
    except (SyntaxError, ValueError):
        return None


def module_digest(path: Path) -> str:
    tree = _parsed(path)
    return digest(ast.unparse(tree)) if tree else file_digest(path)


def _folders_holding(package: str) -> list[Path]:
    """A package that is installed for editing need not be on sys.path."""
    found = importlib.util.find_spec(package)
    if found and found.submodule_search_locations:
        return [Path(folder).parent for folder in found.submodule_search_locations]
    return [Path(found.origin).parent] if found and found.origin else []


def _is_installed(folder: Path) -> bool:
    in_library = any(part in ("site-packages", "dist-packages") for part in folder.parts)
    return in_library or folder.is_relative_to(sysconfig.get_path("stdlib"))


def _imported_modules(path: Path, file_name: str) -> Iterator[str]:
    tree = _parsed(path)
    for node in ast.walk(tree) if tree else ():
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            package = file_name.split("/")[: -node.level] if node.level else []
            module = [*package, *([node.module] if node.module else [])]
            yield from (".".join([*module, alias.name]) for alias in node.names)


def _module_files(module: str, folders: list[Path]) -> Iterator[tuple[str, Path]]:
    """The files that importing `module` runs: its own, and those of the packages above it."""
    parts = module.split(".")
    for length in range(1, len(parts) + 1):
        stem = "/".join(parts[:length])
        names = [f"{stem}/__init__.py", f"{stem}.py"]
        found = [(name, folder / name) for folder in folders for name in names if os.path.isfile(folder / name)]
        yield from found[:1]
