"""People as the judges: the key to their page, and the files that they save from it."""

from pathlib import Path
from typing import Any

import numpy as np

from vqagen.analysis.ratings import AUDIT_KEY_FORMAT, read_document, saved_ratings
from vqagen.audit.sample import Item
from vqagen.core.errors import InputError
from vqagen.dataset.manifest import BUILD_KEY, SHORT_SIGNATURE

_VERDICTS = {"yes": 1.0, "no": 0.0, "unsure": 0.0}


def read_key(path: Path, signature: str) -> tuple[dict[str, Any], list[Item]]:
    key = read_document(path, "items", "an audit's .key.json file")
    if key.get("format") != AUDIT_KEY_FORMAT:
        raise InputError(f"{path} is not an audit's key. For a relevance survey's, use vqagen ratings.")
    if key.get(BUILD_KEY) != signature[:SHORT_SIGNATURE]:
        raise InputError(f"{path} is the key to an audit of another build.")
    return key, [Item(**fields) for fields in key["items"].values()]


def votes_in(key: dict[str, Any], paths: list[Path]) -> np.ndarray:
    """Raters by items, 1 where the label holds. One that cannot be told from the picture does not."""
    votes = []
    for path, ratings in saved_ratings(key, paths):
        given = [
            each.get("answer_right") if isinstance(each := ratings.get(item), dict) else None for item in key["items"]
        ]
        for item, verdict in zip(key["items"], given, strict=True):
            if verdict not in list(_VERDICTS):
                raise InputError(f"In {path}, answer_right of row {item} is not yes, no or unsure.")
        votes.append([_VERDICTS[str(verdict)] for verdict in given])
    return np.array(votes)
