"""GQA's balanced questions, and GQA-OOD's head and tail."""

from collections.abc import Iterable, Iterator
from typing import Any, ClassVar

from vqagen.core.records import Skipped
from vqagen.sources.base import BadRecord, Record, make_question
from vqagen.sources.published import PublishedSource, each

_UNUSED = ("semantic", "semanticStr", "annotations", "entailed", "equivalent")


def _slim(fields: dict[str, Any]) -> dict[str, Any]:
    """Most of a record is its program, which would take gigabytes to keep."""
    return {key: value for key, value in fields.items() if key not in _UNUSED} if "imageId" in fields else fields


class GQA(PublishedSource):
    name = "gqa"
    credit = "GQA (Hudson and Manning, 2019), on photos from Visual Genome and COCO that keep their owners' licences."
    known_splits: ClassVar[tuple[str, ...]] = ("train", "val", "testdev", "test")

    def file_names(self, split: str) -> dict[str, list[str]]:
        return {"questions": [f"{split}_balanced_questions.json", "questions1.2.zip"]}

    def records(self, split: str) -> Iterable[Record | Skipped]:
        return self.converted(split, "questions")

    def converted(self, split: str, kind: str, **metadata: str) -> Iterable[Record | Skipped]:
        def convert(_: int, item: tuple[str, Any]) -> Iterator[Record]:
            question_id, record = item
            if split != "test" and "answer" not in record:
                raise BadRecord("it has no answer")
            types = record.get("types") or {}
            question = make_question(
                question_id,
                record["question"],
                answer=record.get("answer"),
                answer_type=types.get("structural") and ("open" if types["structural"] == "query" else "binary"),
                question_type=types.get("detailed"),
                local_group=(record.get("groups") or {}).get("local"),
                balanced=record.get("isBalanced"),
                **metadata,
            )
            yield Record(str(record["imageId"]), f"{record['imageId']}.jpg", question)

        return each(split, self.keyed(split, kind, _slim).items(), convert)


class GQAOOD(GQA):
    name = "gqa_ood"
    credit = f"GQA-OOD (Kervadec et al., 2021), a selection from {GQA.credit}"
    known_splits = ("val", "testdev")

    def file_names(self, split: str) -> dict[str, list[str]]:
        return {part: [f"ood_{split}_{part}.json"] for part in ("head", "tail")}

    def records(self, split: str) -> Iterator[Record | Skipped]:
        for part in ("head", "tail"):
            yield from self.converted(split, part, part=part)
