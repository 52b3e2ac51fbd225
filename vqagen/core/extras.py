"""Features that need more than vqagen's plain install."""

from importlib.util import find_spec

from vqagen.core.errors import InputError


def needs_extra(extra: str, *modules: str) -> None:
    if lacking := [module for module in modules if not find_spec(module)]:
        raise InputError(f"This needs {', '.join(lacking)}. In vqagen's folder, run: pip install '.[{extra}]'")
