"""VQA's official files and LLaVA's conversations. Both keep each distinct image once, in a folder."""

import json
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from itertools import count
from pathlib import Path
from typing import Any

from vqagen.core.codec import extension
from vqagen.core.metrics.posing import letter_of
from vqagen.dataset.exports.stream import Export
from vqagen.dataset.schema import SHIFT_COLUMNS, Row, posed_row
from vqagen.sources.base import answer_type_of
from vqagen.sources.published import coco_file

_COCO_NAMES = {"train": "train2014", "val": "val2014", "validation": "val2014", "test": "test2015"}
_NO_OTHER_NAME = {"validation": "val"}


@contextmanager
def _streamed_list(path: Path, header: dict[str, Any] | None = None, key: str = "") -> Iterator[Callable[[Any], None]]:
    """Yields a function that adds an item to a JSON list: a bare one, or the one under `key`."""
    opening, closing = ("[", "]") if header is None else (json.dumps(header | {key: []})[:-2], "]}")
    with path.open("w", encoding="utf-8") as file:
        written = count()

        def add(item: Any) -> None:
            file.write((",\n" if next(written) else "\n") + json.dumps(item))

        file.write(opening)
        yield add
        file.write(f"\n{closing}\n")


class _Images:
    def __init__(self, folder: Path) -> None:
        self._folder, self._numbers = folder, count(1)
        self._photo: str | None = None
        self._known: dict[bytes, tuple[int, str]] = {}

    def save(self, row: Row, name: Callable[[int], str]) -> tuple[int, str]:
        """The number and path of the row's image. A photo's rows come together, so only its own are remembered."""
        if row["image_id"] != self._photo:
            self._photo, self._known = row["image_id"], {}
        known = self._known.get(row["image"])
        if known is None or known[1] != name(known[0]):
            number = next(self._numbers)
            known = self._known[row["image"]] = number, name(number)
            (self._folder / known[1]).parent.mkdir(parents=True, exist_ok=True)
            (self._folder / known[1]).write_bytes(row["image"])
        return known


def _origin(row: Row) -> dict[str, Any]:
    return {name: row[name] for name in ("id", "question_id", "image_id", *SHIFT_COLUMNS)}


def _question(row: Row) -> dict[str, Any]:
    """Readers of this layout show a model `question` alone, so that is the whole text."""
    fields = {"question": posed_row(row), "vqagen": _origin(row)}
    return fields | ({"multiple_choices": row["choices"]} if row["choices"] else {})


def write_vqa(job: Export) -> None:
    images = _Images(job.folder)
    for split in job.counts:
        name = split if _NO_OTHER_NAME.get(split) in job.counts else _COCO_NAMES.get(split, split)
        header = {
            "info": {
                "description": f"The {job.view} view of {job.source['name']}, shifted by vqagen",
                "metric": job.built.scoring.metric,
            },
            "license": {"name": job.source["credit"]},
            "task_type": "Open-Ended",
            "data_type": "mscoco",
            "data_subtype": name,
        }
        with ExitStack() as stack:
            path = job.folder / f"v2_OpenEnded_mscoco_{name}_questions.json"
            add_question, add_label = stack.enter_context(_streamed_list(path, header, "questions")), None
            for row in job.rows(split):
                image_id, _ = images.save(row, lambda number, name=name: f"{name}/{coco_file(name, number)}")  # type: ignore[misc]
                ids = {"question_id": row["integer_id"], "image_id": image_id}
                add_question(ids | _question(row))
                if row["answers"]:
                    path = job.folder / f"v2_mscoco_{name}_annotations.json"
                    add_label = add_label or stack.enter_context(_streamed_list(path, header, "annotations"))
                    add_label(ids | _annotation(row))


def _annotation(row: Row) -> dict[str, Any]:
    question_type, answer_type = row["question_type"], row["answer_type"]
    if row["relabelled_by"] == "question":  # The types are those of the question that it was made from.
        question_type, answer_type = None, answer_type_of(row["answer"])
    return {
        "question_type": question_type or "none of the above",
        "answer_type": answer_type or "other",
        "multiple_choice_answer": row["answer"],
        "answers": [{"answer": answer, "answer_id": number} for number, answer in enumerate(row["answers"], 1)],
    }


def write_llava(job: Export) -> None:
    images = _Images(job.folder / "images")
    for split in job.counts:
        with _streamed_list(job.folder / f"{split}.json") as add:
            for row in job.rows(split):
                suffix = extension(row["image"])
                _, path = images.save(row, lambda number, suffix=suffix: f"{number // 10_000:04d}/{number}.{suffix}")  # type: ignore[misc]
                # LLaVA would take the marker, inside a question, for a second image.
                question = posed_row(row).replace("<image>", "image")
                turns = [{"from": "human", "value": f"<image>\n{question}\n{job.instruction(row)}"}]
                if row["answer"] is not None:
                    reply = letter_of(row["answer"], row["choices"]) if row["choices"] else row["answer"]
                    turns.append({"from": "gpt", "value": reply})
                add({"id": row["id"], "image": path, "conversations": turns})
