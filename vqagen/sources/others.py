"""Datasets with a small layout of their own: CLEVR, VizWiz, Visual Genome, Visual7W and COCO-QA."""

from collections.abc import Iterable, Iterator
from pathlib import PurePosixPath
from typing import Any

from vqagen.core.errors import InputError
from vqagen.core.records import Skipped
from vqagen.sources.base import BadRecord, Record, make_question
from vqagen.sources.documents import read_text
from vqagen.sources.published import PublishedSource, coco_file, each
from vqagen.sources.vqa_layout import COCO_CREDIT, Fields


def _label(record: Fields, key: str, split: str) -> Any:
    return record.get(key) if split == "test" else record[key]


def _without_steps(fields: Fields) -> Any:
    return fields.get("function") or fields.get("type") if "inputs" in fields else fields


class CLEVR(PublishedSource):
    name = "clevr"
    credit = "CLEVR v1.0 (Johnson et al., 2017)."
    known_splits = ("train", "val", "test")

    def file_names(self, split: str) -> dict[str, list[str]]:
        return {"questions": [f"CLEVR_{split}_questions.json", "CLEVR_v1.0.zip"]}

    def photo_prefix(self, split: str) -> str:
        return f"CLEVR_{split}_"

    def photo_archives(self, split: str) -> list[str]:
        return ["CLEVR_v1.0.zip"]

    def records(self, split: str) -> Iterable[Record | Skipped]:
        def convert(_: int, record: Fields) -> Iterator[Record]:
            question = make_question(
                f"{split}_{record['question_index']}",
                record["question"],
                answer=_label(record, "answer", split),
                question_type=(record.get("program") or [None])[-1],
                family=record.get("question_family_index"),
            )
            yield Record(PurePosixPath(record["image_filename"]).stem, record["image_filename"], question)

        return each(split, self.listed(split, "questions", "questions", _without_steps), convert)


class VizWiz(PublishedSource):
    name = "vizwiz"
    credit = "VizWiz-VQA (Gurari et al., 2018): photos and questions by blind people, answers by its crowd workers."
    known_splits = ("train", "val", "test")

    def file_names(self, split: str) -> dict[str, list[str]]:
        return {"questions": [f"{split}.json", "Annotations.zip"]}

    def photo_prefix(self, split: str) -> str:
        return f"VizWiz_{split}_"

    def photo_archives(self, split: str) -> list[str]:
        return [f"{split}.zip"]

    def records(self, split: str) -> Iterable[Record | Skipped]:
        def convert(_: int, record: Fields) -> Iterator[Record]:
            stem, answers = PurePosixPath(record["image"]).stem, _label(record, "answers", split)
            kinds = {"answer_type": record.get("answer_type"), "answerable": record.get("answerable")}
            yield Record(stem, record["image"], make_question(stem, record["question"], answers, **kinds))

        return each(split, self.listed(split, "questions"), convert)


def _pairs(split: str, photos: list[Any], key: str, file_name: str) -> Iterator[Record | Skipped]:
    """Visual Genome and Visual7W list photos, each with its question-answer pairs."""

    def convert(_: int, pair: Fields) -> Iterator[Record]:
        if not isinstance(pair["answer"], str):
            raise BadRecord("its answer is a box, not text; use the telling file")
        extras = {"question_type": pair.get("type"), "wrong_choices": pair.get("multiple_choices")}
        question = make_question(pair["qa_id"], pair["question"], answer=pair["answer"], **extras)
        yield Record(str(pair["image_id"]), file_name.format(pair["image_id"]), question)

    def pairs_of(photo: Any) -> list[Any]:
        return photo[key] if isinstance(photo, dict) and isinstance(photo.get(key), list) else [photo]

    return each(split, (pair for photo in photos for pair in pairs_of(photo)), convert)


class VisualGenome(PublishedSource):
    name = "visual_genome"
    credit = "Visual Genome (Krishna et al., 2017), by its crowd workers. Photos keep their owners' licences."
    known_splits = ("train",)

    def file_names(self, split: str) -> dict[str, list[str]]:
        return {"questions": ["question_answers.json", "question_answers.json.zip"]}

    def photo_archives(self, split: str) -> list[str]:
        return ["images.zip", "images2.zip"]

    def records(self, split: str) -> Iterable[Record | Skipped]:
        return _pairs(split, self.listed(split, "questions"), "qas", "{}.jpg")


class Visual7W(PublishedSource):
    name = "visual7w"
    credit = "Visual7W telling (Zhu et al., 2016), by its crowd workers. Photos keep their owners' licences."
    known_splits, unlabelled_splits = ("train", "val", "test"), ()

    def file_names(self, split: str) -> dict[str, list[str]]:
        return {"questions": ["dataset_v7w_telling.json", "dataset.json", "dataset_v7w_telling.zip"]}

    def photo_prefix(self, split: str) -> str:
        return "v7w_"

    def photo_archives(self, split: str) -> list[str]:
        return ["visual7w_images.zip"]

    def open(self) -> None:
        super().open()
        self._listed = [
            photo for photo in self.listed(self.splits[0], "questions", "images") if isinstance(photo, dict)
        ]
        present = [split for split in self.splits if any(photo.get("split") == split for photo in self._listed)]
        self.splits = self.splits if self.request.splits or not present else present

    def records(self, split: str) -> Iterable[Record | Skipped]:
        return _pairs(split, [photo for photo in self._listed if photo.get("split") == split], "qa_pairs", "v7w_{}.jpg")


class COCOQA(PublishedSource):
    name = "coco_qa"
    credit = f"COCO-QA (Ren et al., 2015), generated from COCO's captions. {COCO_CREDIT}"
    known_splits, unlabelled_splits = ("train", "test"), ()
    _COLUMNS = ("questions", "answers", "img_ids", "types")

    def file_names(self, split: str) -> dict[str, list[str]]:
        return {kind: [f"{split}/{kind}.txt", "cocoqa-2015-05-17.zip"] for kind in self._COLUMNS}

    def _folder(self, split: str) -> str:
        return "train2014" if split == "train" else "val2014"

    def photo_prefix(self, split: str) -> str:
        return f"COCO_{self._folder(split)}_"

    def photo_archives(self, split: str) -> list[str]:
        return [f"{self._folder(split)}.zip"]

    def records(self, split: str) -> Iterable[Record | Skipped]:
        columns = {kind: read_text(self.files[split][kind]).rstrip().split("\n") for kind in self._COLUMNS}
        if len({len(lines) for lines in columns.values()}) > 1:
            lengths = ", ".join(f"{kind}.txt {len(lines)}" for kind, lines in columns.items())
            raise InputError(f"COCO-QA's {split} files differ in their lines ({lengths}), so labels cannot be matched.")

        def convert(position: int, lines: tuple[str, ...]) -> Iterator[Record]:
            text, answer, image_id, kind = (line.strip() for line in lines)
            answer_type = {"0": "object", "1": "number", "2": "color", "3": "location"}[kind]
            question = make_question(f"{split}_{position}", text, answer=answer or None, answer_type=answer_type)
            yield Record(image_id, coco_file(self._folder(split), image_id), question)

        return each(split, zip(*columns.values(), strict=True), convert)
