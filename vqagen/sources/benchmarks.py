"""POPE, TextVQA, ChartQA and DocVQA, in their makers' own files. Their copies on the Hub are for the `hf` source."""

from collections.abc import Iterable, Iterator
from pathlib import PurePosixPath
from typing import Any

from vqagen.core.json_files import json_documents, number_text
from vqagen.core.metrics.keys import Scoring
from vqagen.core.records import Skipped
from vqagen.sources.base import Record, make_question
from vqagen.sources.documents import read_text
from vqagen.sources.published import PublishedSource, each
from vqagen.sources.vqa_layout import COCO_CREDIT, Fields


def _answers(record: Fields, split: str) -> Any:
    return (record.get("answers") or None) if split == "test" else record["answers"]


def _listed_or_by_line(text: str, where: str) -> list[Any]:
    documents = [document for _, document in json_documents(text, where, parse_float=number_text)]
    return [record for each in documents for record in (each if isinstance(each, list) else [each])]


class POPE(PublishedSource):
    name = "pope"
    credit = f"Questions and answers: POPE (Li et al., 2023), made from COCO's annotations. {COCO_CREDIT}"
    known_splits, unlabelled_splits = ("random", "popular", "adversarial"), ()
    usual_scoring = Scoring("pope")

    def file_names(self, split: str) -> dict[str, list[str]]:
        return {"questions": [f"coco_pope_{split}.json", f"coco_pope_{split}.jsonl"]}

    def photo_archives(self, split: str) -> list[str]:
        return ["val2014.zip"]

    def records(self, split: str) -> Iterable[Record | Skipped]:
        def convert(_: int, record: Fields) -> Iterator[Record]:
            question = make_question(
                record["question_id"], record["text"], answer=record["label"], answer_type="yes/no", question_type=split
            )
            path = PurePosixPath(record["image"])
            number = path.stem.rpartition("_")[2]
            # COCO's own id, as in VQA v2, so that a photo which training has seen can be recognised.
            yield Record(str(int(number)) if path.stem.startswith("COCO_") else path.stem, path.name, question)

        file = self.files[split]["questions"]
        return each(split, _listed_or_by_line(read_text(file), str(file)), convert)


class TextVQA(PublishedSource):
    name = "textvqa"
    credit = "TextVQA (Singh et al., 2019), by its crowd workers, on photos from Open Images that keep their licences."
    known_splits = ("train", "val", "test")
    usual_scoring = Scoring("vqa", "lmms-eval")
    usually_has_small_text = True

    def file_names(self, split: str) -> dict[str, list[str]]:
        return {"questions": [f"TextVQA_{version}_{split}.json" for version in ("0.5.1", "0.5")]}

    def photo_archives(self, split: str) -> list[str]:
        return ["test_images.zip" if split == "test" else "train_val_images.zip"]

    def records(self, split: str) -> Iterable[Record | Skipped]:
        def convert(_: int, record: Fields) -> Iterator[Record]:
            question = make_question(record["question_id"], record["question"], _answers(record, split))
            yield Record(str(record["image_id"]), f"{record['image_id']}.jpg", question)

        return each(split, self.listed(split, "questions", "data"), convert)


class ChartQA(PublishedSource):
    name = "chartqa"
    credit = (
        "ChartQA (Masry et al., 2022), with questions by its crowd workers and by a model. Charts keep their terms."
    )
    known_splits, unlabelled_splits = ("train", "val", "test"), ()
    optional_files = ("human", "augmented")
    usual_scoring = Scoring("relaxed")
    usually_has_small_text = True

    def file_names(self, split: str) -> dict[str, list[str]]:
        names = {part: [f"{split}_{part}.json"] for part in self.optional_files}
        is_one_file = str(self.request.data).endswith((".json", ".json.gz"))
        return {"questions": [name for [name] in names.values()]} if is_one_file else names

    def photo_archives(self, split: str) -> list[str]:
        """There is no such archive, but it names the folder whose copy of a chart is this split's."""
        return [f"{split}/png.zip"]

    def records(self, split: str) -> Iterator[Record | Skipped]:
        for file in self.files[split].values():
            name = PurePosixPath(file.member or file.url).name
            part = next((part for part in self.optional_files if part in name), None)
            yield from self._part(split, part, _listed_or_by_line(read_text(file), str(file)))

    def _part(self, split: str, part: str | None, records: list[Any]) -> Iterator[Record | Skipped]:
        def convert(position: int, record: Fields) -> Iterator[Record]:
            question_id = "_".join(filter(None, [split, part, str(position)]))
            question = make_question(question_id, record["query"], answer=record["label"], question_type=part)
            yield Record(PurePosixPath(record["imgname"]).stem, record["imgname"], question)

        return each(split, records, convert)


class DocVQA(PublishedSource):
    name = "docvqa"
    credit = "DocVQA (Mathew et al., 2021), by its annotators, on pages from the UCSF Industry Documents Library."
    known_splits = ("train", "val", "test")
    usual_scoring = Scoring("anls")
    usually_has_small_text = True

    def file_names(self, split: str) -> dict[str, list[str]]:
        return {"questions": [f"{split}_v1.0_withQT.json", f"{split}_v1.0.json", "spdocvqa_qas.zip"]}

    def photo_archives(self, split: str) -> list[str]:
        return ["spdocvqa_images.zip"]

    def records(self, split: str) -> Iterable[Record | Skipped]:
        def convert(_: int, record: Fields) -> Iterator[Record]:
            kinds = record.get("question_types") or [None]
            question = make_question(
                record["questionId"], record["question"], _answers(record, split), question_type=kinds[0]
            )
            page = PurePosixPath(record["image"])
            yield Record(page.stem, page.name, question)

        return each(split, self.listed(split, "questions", "data"), convert)
