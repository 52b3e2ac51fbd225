"""Reading a source's files of questions and labels."""

import gzip
import json
from collections.abc import Callable
from typing import Any

from vqagen.core.errors import InputError, first_line
from vqagen.core.records import Location
from vqagen.sources.files import DAMAGED_ARCHIVE, read_bytes

MAX_JSON_BYTES = 2_000_000_000


def read_document(location: Location) -> bytes:
    if location.size > MAX_JSON_BYTES:
        raise InputError(f"{location} is larger than the limit of {MAX_JSON_BYTES // 10**9} GB for a file of records.")
    try:
        content = read_bytes(location)
        return gzip.decompress(content) if str(location).endswith(".gz") else content
    except (*DAMAGED_ARCHIVE, PermissionError) as error:
        raise InputError(f"Cannot read {location}: {first_line(error)}. Download it again.") from error


def read_text(location: Location, encoding: str | None = None) -> str:
    content = read_document(location)
    try:
        return content.decode(encoding or json.detect_encoding(content))
    except (UnicodeError, LookupError) as error:
        fix = "Save it as UTF-8, or for a source add --set source.encoding=cp1252 (or its own)."
        raise InputError(f"Cannot read {location} as text: {error}. {fix}") from error


def read_json(location: Location, object_hook: Callable[[dict[str, Any]], Any] | None = None) -> Any:
    content = read_document(location)
    try:
        return json.loads(content, object_hook=object_hook)
    except (ValueError, RecursionError) as error:
        raise InputError(f"{location} is not valid JSON: {error}. Repair it or download it again.") from error
