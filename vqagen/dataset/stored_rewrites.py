"""The files in records/rewrites: a line for each candidate that was tried."""

import json
import re
from collections.abc import Collection, Iterable, Iterator

from vqagen.core.errors import BuildStopped
from vqagen.core.records import Rewrite
from vqagen.core.storage import json_lines
from vqagen.dataset.folder import REWRITES, Dataset
from vqagen.shifts.registry import family_names

_FIRST_KEY, _SECOND_KEY = b'{"original": ', b', "shift": '


def as_lines(outcomes: Iterable[Rewrite]) -> bytes:
    return json_lines(outcome._asdict() for outcome in outcomes)


def rewrites_files(dataset: Dataset) -> list[str]:
    pattern = re.compile(rf"(?:{'|'.join(family_names('question'))})-\d+\.jsonl")
    return [f"{REWRITES}/{name}" for name in sorted(dataset.sizes(REWRITES)) if pattern.fullmatch(name)]


def read_outcomes(dataset: Dataset, name: str) -> list[Rewrite]:
    return _parsed(dataset, name, dataset.read(name).splitlines())


def read_accepted(dataset: Dataset, names: Iterable[str], texts: Collection[str]) -> Iterator[Rewrite]:
    """A late shard repeats a few texts from each of many files, so the lines of other texts are not parsed."""
    openings = {_FIRST_KEY + json.dumps(text).encode() for text in texts}

    def may_be_wanted(line: bytes) -> bool:
        end = line.find(_SECOND_KEY)
        return line[:end] in openings or end < 0 or not (line.startswith(_FIRST_KEY) and line.endswith(b"}"))

    for name in names:
        for outcome in _parsed(dataset, name, filter(may_be_wanted, dataset.read(name).splitlines())):
            if outcome.reason is None and outcome.original in texts:
                yield outcome


def _parsed(dataset: Dataset, name: str, lines: Iterable[bytes]) -> list[Rewrite]:
    try:
        return [Rewrite(**json.loads(line)) for line in lines]
    except (ValueError, TypeError) as error:
        raise BuildStopped(f"{dataset.url}/{name} is damaged. Delete it, and it will be made again.") from error
