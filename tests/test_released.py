"""What format version 1 stored must keep opening. The files in released/ are never remade."""

import json
import shutil
from pathlib import Path

import datasets
import pytest

import vqagen
from tests.sources import rows_of, shard_times


@pytest.fixture
def v1(tmp_path):
    return shutil.copytree(Path(__file__).parent / "released/v1", tmp_path / "v1")


def test_dataset(v1, cli):
    assert cli("verify", v1 / "dataset").out == "ok: 2 shards, 4 rows\n"
    assert datasets.load_dataset(str(v1 / "dataset"), split="train")["answer"] == ["red", "red", "blue", "blue"]
    assert [(s["id"], s["image"].size) for s in vqagen.load(v1 / "dataset", view="clean")] == [
        ("a", (8, 8)),
        ("b", (8, 8)),
    ]


def test_unfinished_build(v1, scheduler):
    finished = shard_times(v1 / "unfinished")
    options = {"image_shifts": "brightness,contrast", "question_shifts": "none", "shard_images": 1}
    options |= {"settings": {"output.image_format": "png"}, "scheduler": scheduler, "progress": False}
    vqagen.build("table", v1 / "source/rows.csv", v1 / "unfinished", **options)
    assert len(finished) == 1 and finished.items() <= shard_times(v1 / "unfinished").items()
    resumed, released = ([row | {"image": None} for row in rows_of(v1 / name)] for name in ("unfinished", "dataset"))
    assert resumed == released


def test_half_trained_model(v1, cli):
    flags = ["--method=mango", "--steps=4", "--set=width=8", "--set=image_size=32", "--set=batch_size=2"]
    before = (v1 / "model/vqagen-model.json").read_bytes()
    assert json.loads(cli("train", v1 / "dataset", f"--out={v1}/model", *flags, "--json").out)["steps"] == 4
    assert (v1 / "model/vqagen-model.json").read_bytes() == before
    assert "10 new predictions" in cli("predict", v1 / "dataset", f"--model={v1}/model", f"--out={v1}/p.jsonl").out
