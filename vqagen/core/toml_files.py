"""Reading the TOML files that users write: recipes, personas and risk rules."""

import tomllib
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from vqagen.core.errors import InputError

_MOST_NESTED = 100


def flatten(table: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in table.items():
        if isinstance(value, Mapping):
            yield from flatten(value, f"{prefix}{key}.")
        else:
            yield f"{prefix}{key}", value


def read_toml(path: Path, kind: str) -> dict[str, Any]:
    try:
        table = tomllib.loads(path.read_text(encoding="utf-8-sig"))
        if any(key.count(".") > _MOST_NESTED for key, _ in flatten(table)):
            raise RecursionError
        return table
    except RecursionError:
        raise InputError(f"Cannot read the {kind} {path}: its lists or tables are nested too deeply.") from None
    except (OSError, ValueError) as error:
        raise InputError(f"Cannot read the {kind} {path}: {error}") from error
