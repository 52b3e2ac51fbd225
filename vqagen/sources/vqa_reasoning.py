"""Reasoning tests made from VQA v2: VQA-LOL and VQA-Introspect."""

import re
from collections.abc import Iterable, Iterator
from typing import Any

from vqagen.core.records import Skipped
from vqagen.sources.base import BadRecord, Record, make_question
from vqagen.sources.published import PublishedSource, coco_file, each
from vqagen.sources.vqa_layout import Fields, VQALayout
from vqagen.sources.vqa_relatives import FROM_VQA
from vqagen.sources.vqa_v2 import v2_file_names


class LOLCompose(PublishedSource):
    name = "vqa_lol_compose"
    credit = f"VQA-LOL (Gokhale et al., 2020), {FROM_VQA}"
    known_splits, unlabelled_splits = ("train", "val", "test"), ()
    part = "lol"

    def file_names(self, split: str) -> dict[str, list[str]]:
        called = {"train": "train", "val": "minival", "test": "nominival"}[split]
        return {"questions": [f"{called}_vqa_{self.part}_{parts}.json" for parts in ("varlen", "2")]}

    def photo_prefix(self, split: str) -> str:
        return "COCO_"

    def photo_archives(self, split: str) -> list[str]:
        return ["train2014.zip", "val2014.zip"]

    def records(self, split: str) -> Iterable[Record | Skipped]:
        def convert(position: int, record: Fields) -> Iterator[Record]:
            if not (scores := record["label"]) or not re.fullmatch(r"COCO_\w+_\d+", record["img_id"]):
                raise BadRecord("it needs a label, and an img_id such as COCO_val2014_000000132136")
            question = make_question(
                f"{split}_{position}",
                record["sent"],
                answer=max(scores, key=scores.get),
                answer_type=record.get("answer_type"),
                question_type=record.get("question_type"),
                source_question_id=record.get("question_id") and str(record["question_id"]),
                scores={answer: float(score) for answer, score in scores.items()},
                op=record.get("op"),
            )
            yield Record(str(int(record["img_id"].rpartition("_")[2])), f"{record['img_id']}.jpg", question)

        return each(split, self.listed(split, "questions"), convert)


class LOLSupplement(LOLCompose):
    name, part = "vqa_lol_supplement", "objcap"


class Introspect(VQALayout):
    """Each main question, with its ten answers if VQA v2's annotations are beside it, then its sub-questions."""

    name = "vqa_introspect"
    credit = f"VQA-Introspect (Selvaraju et al., 2020), with sub-questions by its crowd workers, {FROM_VQA}"
    known_splits, optional_files = ("train", "val"), ("annotations",)

    def file_names(self, split: str) -> dict[str, list[str]]:
        return {"questions": [f"VQAIntrospect_{split}v1.0.json"], "annotations": v2_file_names(split)["annotations"]}

    def records(self, split: str) -> Iterator[Record | Skipped]:
        labels = self.by_key(split, "annotations", []) if "annotations" in self.files[split] else {}

        def convert(_: int, item: tuple[str, Any]) -> Iterator[Record]:
            main_id, entry = item
            label = labels.get(int(main_id), {})
            photo = str(entry["image_id"]), coco_file(self.folders[split], entry["image_id"])
            main = entry["reasoning_question"], label.get("answers"), entry["reasoning_answer_most_common"]
            yield Record(*photo, make_question(main_id, *main, label.get("answer_type"), label.get("question_type")))
            asked = [(pair, part.get("pred_q_type")) for part in entry["introspect"] for pair in part["sub_qa"]]
            for number, (pair, kind) in enumerate(asked):
                raw = pair["sub_answer"]
                sub = f"{main_id}_sub{number}", pair["sub_question"], [raw], "yes" if raw == "yea" else raw
                yield Record(*photo, make_question(*sub, main_question_id=main_id, main_kind=kind))

        return each(split, self.keyed(split, "questions").items(), convert)
