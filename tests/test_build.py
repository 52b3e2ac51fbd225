import hashlib
import io
import json
import subprocess
import sys
from collections import Counter

import datasets
import numpy as np
import pyarrow.parquet as pq
import pytest
from PIL import Image
from torch.utils.data import DataLoader

import vqagen
from tests.processes import run_vqagen
from tests.sources import QUESTIONS, edit_records, lines_of, photo, photo_path, questions_path, rows_of, write_vqa
from vqagen import InputError
from vqagen.core.hashing import derive_seed


def pixels(cell):
    return np.asarray(Image.open(io.BytesIO(cell["bytes"])))


def test_datasets_opens_it_with_the_labels_unchanged(build, data, out):
    manifest = build()
    opened = datasets.load_dataset(str(out))
    assert (
        {split: len(rows) for split, rows in opened.items()} == {"train": 12, "val": 8} == manifest["counts"]["splits"]
    )
    for row in [*opened["train"], *datasets.load_dataset(str(out), split="val", streaming=True)]:
        assert row["image"].size == row["source_image"].size == (64, 48)
        assert (row["source_question"], row["answer"]) in QUESTIONS
        assert row["answers"] == [row["answer"]] * 9 + ["other"]
        assert (row["question"], row["question_shift"]) == (row["source_question"], "none")
    assert rows_of(out)[0]["source_image"]["bytes"] == photo_path(data, "train", 1).read_bytes()
    assert manifest == json.loads((out / "manifest.json").read_text()) and manifest["complete"]
    checksum = hashlib.sha256((out / "data/val-00000.parquet").read_bytes()).hexdigest()
    assert manifest["shards"]["val-00000"]["sha256"] == checksum
    assert [path.name for path in (out / ".work").rglob("*") if path.stat().st_size and path.is_file()] in (
        [],
        ["lock"],
    )


def test_datasets_does_not_serve_an_earlier_build_from_its_cache(build, out):
    for shift in ("fog", "contrast"):
        build(image_shifts=shift, overwrite=True)
        assert set(datasets.load_dataset(str(out), split="val")["image_shift"]) == {shift}


@pytest.mark.parametrize("engine", ["fast", "reference"])
def test_each_row_holds_the_image_that_it_names(build, out, engine):
    settings = {"output.image_format": "png", "corruption.engine": engine}
    build(image_shifts="impulse_noise,spatter", severity="1,5", seed=7, settings=settings)
    rows = rows_of(out)
    assert len({row["id"] for row in rows}) == len(rows) == 40 and not any("." in row["id"] for row in rows)
    for row in rows:
        seed = derive_seed(7, row["image_id"], row["image_shift"])
        expected = vqagen.corrupt(pixels(row["source_image"]), row["image_shift"], row["severity"], seed, engine=engine)
        assert (pixels(row["image"]) == expected).all()


def test_rows_depend_on_the_seed_and_not_on_workers_shards_or_limit(build, out, tmp_path):
    build()
    build(out=tmp_path / "one", scheduler=None, workers=1, shard_images=2)
    build(out=tmp_path / "seeded", seed=1)
    build(out=tmp_path / "limited", limit=1)
    assert rows_of(tmp_path / "one") == rows_of(out) != rows_of(tmp_path / "seeded")
    assert rows_of(tmp_path / "limited") == [row for row in rows_of(out) if row["image_id"] in ("1", "1001")]


def test_bad_photos_and_questions_are_skipped_and_listed(build, data, out):
    photo_path(data, "train", 1).unlink()
    photo_path(data, "train", 2).write_bytes(photo_path(data, "train", 2).read_bytes()[:-200])
    photo().convert("LA").save(photo_path(data, "train", 3), "PNG")
    edit_records(questions_path(data, "val"), lambda records: records[0].update(question="  "))
    build(shard_images=1)
    assert [(item["image_id"], item["question_id"]) for item in lines_of(out / "skipped.jsonl")] == [
        ("1002", "1002000"),
        ("1", None),
        ("2", None),
    ]
    assert {split: len(rows) for split, rows in datasets.load_dataset(str(out)).items()} == {"train": 4, "val": 6}
    assert pixels(rows_of(out)[0]["source_image"]).shape == (48, 64, 3)


def test_strict_stops_at_a_bad_photo_and_resumes_once_it_is_repaired(build, data, out):
    photo_path(data, "val", 1002).write_text("oops")
    with pytest.raises(InputError, match=r"COCO_val2014_000000001002.jpg: not an image"):
        build(strict=True)
    photo().save(photo_path(data, "val", 1002))
    assert build(strict=True)["counts"]["rows"] == 20


def test_no_rows_is_not_a_complete_dataset(build, data):
    for image_id in (1001, 1002):
        photo_path(data, "val", image_id).write_text("oops")
    with pytest.raises(InputError, match="No row could be made"):
        build(split="val")


def test_risky_rows_are_flagged_or_dropped(build, out, tmp_path):
    build()
    flagged = {
        (row["source_question"], row["image_shift"], row["answer_risk"]) for row in rows_of(out) if row["answer_risk"]
    }
    assert flagged == {("Is it raining?", "fog", "weather")}
    build(out=tmp_path / "safe", settings={"risk.action": "drop"})
    assert rows_of(tmp_path / "safe") == [row for row in rows_of(out) if not row["answer_risk"]]


def test_a_users_picture_is_a_style(build, out, tmp_path):
    photo(3, (90, 90)).save(tmp_path / "mine.png")
    build(recipe="small", image_shifts="mine,art", settings={"style.images.mine": tmp_path / "mine.png"})
    art, mine = rows_of(out)[:2]
    assert (mine["image_shift"], mine["image_family"], mine["severity"]) == ("mine", "style", None)
    assert len({art["image"]["bytes"], mine["image"]["bytes"], mine["source_image"]["bytes"]}) == 3


@pytest.mark.parametrize(("photos", "per_photo", "most"), [(4, 5, 1.1), (1, 200, 4.2)])
def test_repeated_images_are_stored_once_in_a_group(build, out, tmp_path, photos, per_photo, most):
    build(data=write_vqa(tmp_path / "big", {"val": photos}, per_photo, size=(640, 480)), image_shifts="corruption")
    file, distinct, questions = pq.ParquetFile(out / "data/val-00000.parquet"), set(), Counter()
    for group in map(file.read_row_group, range(file.num_row_groups)):
        assert group.nbytes < 250_000_000
        distinct |= {cell["bytes"].as_py() for column in ("image", "source_image") for cell in group[column]}
        questions.update(set(group["question_id"].to_pylist()))
    assert set(questions.values()) == {1}
    assert (out / "data/val-00000.parquet").stat().st_size <= most * sum(map(len, distinct))


def test_views(build, out, llm):
    personas = "indian_critic,british_critic,american_critic"
    options = {"llm_url": llm.url, "settings": {"guard.enabled": False}, "shard_images": 1}
    build(question_shifts=personas, severity="1,2", **options)
    views = {view: list(vqagen.load(out, "train", view)) for view in ("joint", "image", "question", "clean")}
    assert [len(samples) for samples in views.values()] == [6 * 6, 6 * 4, 6 * 3, 6]
    rows = {row["id"]: row for row in rows_of(out)}
    for view, samples in views.items():
        assert len({sample["id"] for sample in samples}) == len(samples) == len(vqagen.load(out, "train", view))
        for sample in samples:
            row = rows[f"{sample['id']}-00s1" if view == "clean" else sample["id"]]
            image = row["image" if view in ("joint", "image") else "source_image"]
            assert (np.asarray(sample["image"]) == pixels(image)).all()
            assert sample["question"] == row["question" if view in ("joint", "question") else "source_question"]
            assert sample["answers"] == row["answers"]
    loaded = DataLoader(vqagen.load(out), batch_size=4, num_workers=2, collate_fn=list)
    assert sorted(sample["id"] for batch in loaded for sample in batch) == sorted(rows)
    with pytest.raises(InputError, match="Unknown split"):
        vqagen.load(out, "validation")


def test_a_plain_script_can_build_without_loading_torch(data, out, tmp_path):
    (tmp_path / "torch.py").write_text("raise SystemExit('torch was imported')")
    call = f"vqagen.build('vqa_v2', {str(data)!r}, {str(out)!r}, image_shifts='corruption', question_shifts='none')"
    (tmp_path / "script.py").write_text(f"import os, vqagen\nos.environ['PYTHONPATH'] = {str(tmp_path)!r}\n{call}")
    subprocess.run([sys.executable, tmp_path / "script.py"], check=True, timeout=200)
    assert len(rows_of(out)) == 150 and lines_of(out / "skipped.jsonl") == []


def test_help_imports_nothing_heavy():
    code = "import sys, vqagen.cli; print(sorted({'numpy', 'torch', 'distributed', 'pydantic'} & set(sys.modules)))"
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout == "[]\n"


@pytest.mark.parametrize(
    ("flags", "message"),
    [(["--set", "seed"], "KEY=VALUE"), (["--split", "dev"], "Unknown sample split"), (["--workers", "0"], "1 or more")],
)
def test_bad_usage_exits_with_2(out, flags, message):
    result = run_vqagen("build", "--source", "sample", "--out", out, *flags)
    assert (result.returncode, result.stdout) == (2, "") and message in result.stderr
