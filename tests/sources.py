"""Tiny VQA v2 folders, and reading back what was built from them."""

import json
from functools import cache

import pyarrow.parquet as pq
from PIL import Image
from skimage import data as sample_photos

COCO_NAMES = {"train": "train2014", "val": "val2014", "test": "test2015"}
QUESTIONS = [
    ("What color is the cat?", "black"),
    ("Is it raining?", "no"),
    ("How many dogs are there?", "2"),
    ("Where is the red house?", "hill"),
    ("What is on the table?", "sandwich"),
]


@cache
def photo(number=0, size=(64, 48)):
    whole = Image.fromarray(sample_photos.astronaut())
    return whole.rotate(number * 7 % 360).crop((100, 80, 420, 320)).resize(size)


def photo_path(folder, split, image_id):
    return folder / COCO_NAMES[split] / f"COCO_{COCO_NAMES[split]}_{image_id:012d}.jpg"


def questions_path(folder, split):
    return folder / f"v2_OpenEnded_mscoco_{COCO_NAMES[split]}_questions.json"


def annotations_path(folder, split):
    return folder / f"v2_mscoco_{COCO_NAMES[split]}_annotations.json"


def write_vqa(folder, photos=None, per_photo=2, size=(64, 48)):
    """Train's photos have ids from 1, val's from 1001 and test's from 2001."""
    for split, count in (photos or {"train": 3, "val": 2}).items():
        (folder / COCO_NAMES[split]).mkdir(parents=True)
        questions, annotations = [], []
        first = list(COCO_NAMES).index(split) * 1000 + 1
        for image_id in reversed(range(first, first + count)):
            photo(image_id, size).save(photo_path(folder, split, image_id))
            for number in range(per_photo):
                text, answer = QUESTIONS[(image_id + number) % len(QUESTIONS)]
                ids = {"image_id": image_id, "question_id": image_id * 1000 + number}
                answers = [{"answer": a, "answer_confidence": "yes", "answer_id": 1} for a in [answer] * 9 + ["other"]]
                labels = {"multiple_choice_answer": answer, "answer_type": "other", "question_type": "what"}
                questions.append(ids | {"question": text})
                annotations.append(ids | labels | {"answers": answers})
        questions_path(folder, split).write_text(json.dumps({"questions": questions}))
        if split != "test":
            annotations_path(folder, split).write_text(json.dumps({"annotations": annotations[::-1]}))
    return folder


def edit_records(path, change):
    [(kind, records)] = json.loads(path.read_text()).items()
    change(records)
    path.write_text(json.dumps({kind: records}))


def rows_of(out):
    return [row for shard in sorted(out.glob("data/*.parquet")) for row in pq.read_table(shard).to_pylist()]


def lines_of(path):
    return [json.loads(line) for line in path.read_text().splitlines()]


def shard_times(out):
    return {shard.name: shard.stat().st_mtime_ns for shard in out.glob("data/*.parquet")}
