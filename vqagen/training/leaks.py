"""Test questions that a model has been trained on."""

import json
from collections.abc import Iterator

from vqagen.core.text import wording
from vqagen.dataset.corpus import Corpus
from vqagen.dataset.schema import Row

_PARENTS = ("group", "original_question_id", "main_question_id")


def source_questions(corpus: Corpus) -> Iterator[Row]:
    columns = ["question_id", "image_id", "source_question", "metadata"]
    for part in corpus.parts:
        yield from corpus.rows(part, "clean", columns).select(columns).to_pylist()


def leaked_questions(training: Corpus, test: Corpus) -> frozenset[str]:
    """The test questions that training has too, and those that are rephrasings, edits or parts of them.

    A question is known by its photo and words, since datasets reuse each other's ids for other questions.
    """
    seen = {(row["image_id"], wording(row["source_question"])) for row in source_questions(training)}
    rows = list(source_questions(test))
    leaked = {row["question_id"] for row in rows if (row["image_id"], wording(row["source_question"])) in seen}
    notes = ((row["question_id"], json.loads(row["metadata"] or "{}")) for row in rows)
    return frozenset(leaked | {name for name, metadata in notes if not leaked.isdisjoint(map(metadata.get, _PARENTS))})
