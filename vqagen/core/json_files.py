"""Reading records from JSON and JSON lines, in files of any size."""

import gzip
import io
import json
import re
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import IO, Any

import ijson

from vqagen.core.errors import InputError, first_line

BLOCK_CHARACTERS = 64_000_000
_VISIBLE = re.compile(r"[^\s\ufeff]")
_NOT_A_NUMBER = re.compile(r'(?<!\\)(":\s*)(?:NaN|-?Infinity)\b')
_OBJECT_ON_ONE_LINE = re.compile(r"[\s\ufeff]*\{.*\}[ \t]*\n")


def number_text(written: str) -> str:
    """A JSON number as it is written, but for the .0 that pandas adds to whole ones."""
    return written.removesuffix(".0")


def json_documents(text: str, where: str, line: int = 1, **options: Any) -> Iterator[tuple[int, Any]]:
    """Each JSON value in a text, with the line that it starts on: the one of a JSON file, or all of JSON lines."""
    decoder, start, end = json.JSONDecoder(**options), 0, 0
    while following := _VISIBLE.search(text, end):
        line, start = line + text.count("\n", start, following.start()), following.start()
        try:
            document, end = decoder.raw_decode(text, start)
        except (ValueError, RecursionError) as error:
            cause = str(error)
            if isinstance(error, json.JSONDecodeError):
                error_line = line + text.count("\n", start, error.pos)
                cause = f"{error.msg} (line {error_line}, column {error.colno})"
            raise InputError(f"{where} is not valid JSON, in the value that starts on line {line}: {cause}.") from error
        yield line, document


def open_unpacked(path: Path) -> gzip.GzipFile | io.BufferedReader:
    return gzip.open(path) if path.suffix == ".gz" else path.open("rb")


def json_records(path: Path, **options: Any) -> Iterator[tuple[str, Any]]:
    """The records of a JSON list or of JSON lines, each with its place in words. The file may be gzipped."""
    if not path.is_file():
        raise InputError(f"There is no file {path}.")
    try:
        with open_unpacked(path) as file:
            text = io.TextIOWrapper(file, json.detect_encoding(file.peek(4)[:4]))
            block = text.read(BLOCK_CHARACTERS)
            if len(block) < BLOCK_CHARACTERS or _OBJECT_ON_ONE_LINE.match(block):
                yield from _by_blocks(block, text, str(path), options)
            else:
                is_list = block.lstrip().startswith("[")
                text.seek(0)
                yield from _by_tokens(text, is_list, str(path))
    except UnicodeError as error:
        raise InputError(f"Cannot read {path} as text: {error}. Save it as UTF-8.") from error
    except (gzip.BadGzipFile, zlib.error, EOFError, PermissionError) as error:
        raise InputError(f"Cannot read {path}: {first_line(error)}.") from error


def _by_blocks(block: str, text: IO[str], where: str, options: dict[str, Any]) -> Iterator[tuple[str, Any]]:
    first_line_number = 1
    while block:
        block += text.readline()
        for line, document in json_documents(block, where, first_line_number, **options):
            if isinstance(document, list) and document:
                yield from ((f"record {number}", record) for number, record in enumerate(document, 1))
            else:
                yield f"line {line}", document
        first_line_number += block.count("\n")
        block = text.read(BLOCK_CHARACTERS)


class _AsStrictJSON:
    """Python writes NaN into JSON, which ijson refuses."""

    def __init__(self, text: IO[str]) -> None:
        self._text = text

    def read(self, size: int) -> bytes:
        chunk = self._text.read(size)
        while chunk and chunk[-1] not in ",}" and (more := self._text.read(1)):
            chunk += more
        return _NOT_A_NUMBER.sub(r"\1null", chunk).encode()


def _by_tokens(text: IO[str], is_list: bool, where: str) -> Iterator[tuple[str, Any]]:
    """For a large file that cannot be cut at its line ends. Fractions come as Decimals."""
    number = 0
    try:
        records = ijson.items(_AsStrictJSON(text), "item" if is_list else "", multiple_values=True)
        for number, record in enumerate(records, 1):
            yield f"record {number}", record
    except ijson.JSONError as error:
        raise InputError(f"{where} is not valid JSON, after record {number}: {first_line(error)}") from error
