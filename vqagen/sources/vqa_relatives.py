"""Datasets in VQA's layout: v1, Abstract scenes, VQA-CP, VQA-Rephrasings, IV-VQA and CV-VQA."""

import re
from collections.abc import Iterable, Iterator
from typing import Any, ClassVar

from vqagen.core.records import Skipped
from vqagen.sources.base import BadRecord, Record
from vqagen.sources.published import coco_file
from vqagen.sources.vqa_layout import COCO_CREDIT, Fields, VQALayout, labelled_question, whole_number
from vqagen.sources.vqa_v2 import v2_file_names

FROM_VQA = f"derived from VQA v2.0 (Goyal et al., 2017). {COCO_CREDIT}"


class VQAv1(VQALayout):
    name = "vqa_v1"
    credit = f"Questions and answers: VQA v1.0 (Antol et al., 2015), by its crowd workers, CC BY 4.0. {COCO_CREDIT}"
    data_type = "mscoco"

    def file_names(self, split: str) -> dict[str, list[str]]:
        stem, archive = f"{self.data_type}_{self.folders[split]}", f"{split.capitalize()}_{self.data_type}.zip"
        questions = [f"{task}_{stem}_questions.json" for task in ("OpenEnded", "MultipleChoice")]
        names = {"questions": [*questions, f"Questions_{archive}"]}
        if split != "test":
            names["annotations"] = [f"{stem}_annotations.json", f"Annotations_{archive}"]
        return names


class AbstractScenes(VQAv1):
    name = "vqa_abstract"
    credit = "Scenes, questions and answers: VQA Abstract scenes (Antol et al., 2015), by its crowd workers, CC BY 4.0."
    data_type = "abstract_v002"
    folders: ClassVar[dict[str, str]] = {split: f"{split}2015" for split in VQAv1.known_splits}

    def photo_prefix(self, split: str) -> str:
        return f"abstract_v002_{self.folders[split]}_"

    def photo_archives(self, split: str) -> list[str]:
        return [f"scene_img_abstract_v002_{self.folders[split]}.zip"]

    def convert(self, split: str, record: Fields, label: Fields) -> Iterable[Record]:
        file_name = f"{self.photo_prefix(split)}{record['image_id']:012d}.png"
        yield Record(str(record["image_id"]), file_name, labelled_question(record, label))


class VQACP(VQALayout):
    name = "vqa_cp_v2"
    credit = f"VQA-CP v2 (Agrawal et al., 2018), {FROM_VQA}"
    known_splits, unlabelled_splits = ("train", "test"), ()

    def file_names(self, split: str) -> dict[str, list[str]]:
        return {kind: [f"vqacp_v2_{split}_{kind}.json"] for kind in ("questions", "annotations")}

    def photo_prefix(self, split: str) -> str:
        return "COCO_"

    def photo_archives(self, split: str) -> list[str]:
        return ["train2014.zip", "val2014.zip"]

    def convert(self, split: str, record: Fields, label: Fields) -> Iterable[Record]:
        if (coco_split := record.get("coco_split")) not in ("train2014", "val2014"):
            raise BadRecord("it has no coco_split")
        question = labelled_question(record, label, coco_split=coco_split)
        yield Record(str(record["image_id"]), coco_file(coco_split, record["image_id"]), question)


class Rephrasings(VQALayout):
    name = "vqa_rephrasings"
    credit = f"VQA-Rephrasings (Shah et al., 2019), rephrased by its crowd workers, {FROM_VQA}"
    known_splits = ("val",)

    def file_names(self, split: str) -> dict[str, list[str]]:
        return {
            "questions": ["v2_OpenEnded_mscoco_valrep2014_humans_og_questions.json"],
            "annotations": ["v2_mscoco_valrep2014_humans_og_annotations.json"],
        }

    def convert(self, split: str, record: Fields, label: Fields) -> Iterable[Record]:
        question = labelled_question(record, label, group=str(record.get("rephrasing_of") or record["question_id"]))
        yield Record(str(record["image_id"]), coco_file("val2014", record["image_id"]), question)


class InvariantVQA(VQALayout):
    """Each edited photo's question, and once for all its edits, the same question on the unedited photo."""

    name = "iv_vqa"
    credit = f"IV-VQA (Agarwal et al., 2020), {FROM_VQA}"
    known_splits = ("train", "val")

    def file_names(self, split: str) -> dict[str, list[str]]:
        return {kind: names[:1] for kind, names in v2_file_names(split).items()}

    def key(self, record: Fields, kind: str) -> Any:
        record["question_id"] = whole_number(record.get("question_id"))
        if record["question_id"] is None or not re.fullmatch(r"\d{12}_\d{12}", str(record.get("image_id"))):
            raise BadRecord("needs a question_id, and an image_id of two parts; VQA v2's own files have the same names")
        return record["question_id"], record["image_id"]

    def labels(self, label: Fields) -> tuple[Fields, Fields]:
        """Before and after the edit."""
        return label, label

    def convert(self, split: str, record: Fields, label: Fields) -> Iterable[Record]:
        before, after = self.labels(label) if label else ({}, {})
        photo, edit = map(int, record["image_id"].split("_"))
        original = labelled_question(record, before)
        yield Record(str(photo), coco_file(self.folders[split], photo), original)
        origin = {"original_question_id": original.question_id, "original_image_id": str(photo)}
        edited = labelled_question(record | {"question_id": f"{original.question_id}_{edit}"}, after, **origin)
        yield Record(record["image_id"], f"{self.photo_prefix(split)}{record['image_id']}.jpg", edited)

    def records(self, split: str) -> Iterator[Record | Skipped]:
        seen = set()
        for record in super().records(split):
            if isinstance(record, Skipped):
                yield record
            elif (key := (record.image_id, record.question.question_id)) not in seen:
                seen.add(key)
                yield record


class CovariantVQA(InvariantVQA):
    name = "cv_vqa"
    credit = f"CV-VQA (Agarwal et al., 2020), {FROM_VQA}"

    def labels(self, label: Fields) -> tuple[Fields, Fields]:
        if not all(answer.isdecimal() for answer in label["answers"]):
            raise BadRecord("its answers are not counts")
        # The release lowers `answers` by one, and leaves multiple_choice_answer at the count before the edit.
        after = label | {"multiple_choice_answer": None}
        return after | {"answers": [str(int(answer) + 1) for answer in label["answers"]]}, after
