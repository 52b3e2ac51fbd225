"""A copy of vqagen with more families, added as docs/development.md says: a file each, and a line in the registry."""

import shutil
from pathlib import Path

import vqagen


def with_families(folder: Path, families: dict[str, Path]) -> dict[str, str]:
    """`families` has the file of each class. Returns the environment in which `vqagen` is the copy."""
    package = shutil.copytree(Path(vqagen.__file__).parent, folder / "vqagen")
    registry = package / "shifts/registry.py"
    for name, file in families.items():
        shutil.copy(file, package / "shifts")
        text = registry.read_text().replace("\n]\n", f"\n    {name},\n]\n")
        registry.write_text(text.replace("\nFAMILIES", f"from vqagen.shifts.{file.stem} import {name}\n\nFAMILIES"))
    return {"PYTHONPATH": str(folder)}
