"""An earlier release of vqagen, as a peer."""

import shutil
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

RELEASE = "f6aeff6"
ROOT = Path(__file__).parents[1]


@contextmanager
def checked_out(commit: str) -> Iterator[Path]:
    """A folder in which `import vqagen` gives that commit's package."""
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        archive = subprocess.check_output(["git", "archive", commit], cwd=ROOT)
        subprocess.run(["tar", "-x", "-C", folder], input=archive, check=True)
        shutil.copytree(folder / "pipeline", folder / "vqagen/recipes")
        shutil.copytree(folder / "styles", folder / "vqagen/styles")
        yield folder
