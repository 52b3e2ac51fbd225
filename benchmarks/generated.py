"""Sources of any size in VQA v2's layout, whose photos are links to a few files."""

import json
import os
from pathlib import Path

from vqagen.images.codec import Pixels, encode
from vqagen.sources.vqa_v2 import OFFICIAL

_LINKS_PER_FILE = 50_000


def write_source(folder: Path, photos_and_questions: dict[str, tuple[int, int]], pictures: list[Pixels]) -> None:
    """As in VQA v2, about 30% of questions repeat an earlier text."""
    first_id = 0
    for split, (photos, questions) in photos_and_questions.items():
        name = OFFICIAL[split].coco_name
        (folder / name).mkdir(parents=True)
        paths = [folder / name / f"COCO_{name}_{first_id + number:012d}.jpg" for number in range(photos)]
        originals = len(pictures) * (1 + photos // _LINKS_PER_FILE)
        for number, path in enumerate(paths):
            if number < originals:
                path.write_bytes(encode(pictures[number % len(pictures)], "jpeg"))
            else:
                os.link(paths[number % originals], path)
        answers = [{"answer": "yes", "answer_confidence": "yes", "answer_id": number} for number in range(1, 11)]
        labels = {"answers": answers, "multiple_choice_answer": "yes", "answer_type": "yes/no", "question_type": "is"}
        ids = [
            {"image_id": (image := first_id + number % photos), "question_id": image * 1000 + number // photos}
            for number in range(questions)
        ]
        texts = (
            f"Is the {split} dog number {number % (1 + questions * 7 // 10)} asleep?" for number in range(questions)
        )
        records = [pair | {"question": text} for pair, text in zip(ids, texts, strict=True)]
        (folder / f"v2_OpenEnded_mscoco_{name}_questions.json").write_text(json.dumps({"questions": records}))
        annotations = {"annotations": [pair | labels for pair in ids]}
        (folder / f"v2_mscoco_{name}_annotations.json").write_text(json.dumps(annotations))
        first_id += photos
