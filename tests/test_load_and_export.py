import io
import json
import os
import runpy
import subprocess
import sys
from collections import Counter

import datasets
import pytest
import webdataset
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image
from torch.utils.data import DataLoader
from torchvision.transforms import v2

import vqagen
from tests.sources import rows_of
from vqagen import InputError
from vqagen.sources import open_source
from vqagen.sources.files import read_bytes

VIEWS = ("joint", "image", "question", "clean")


def ids(samples):
    return [sample["id"] for sample in samples]


def test_filters(built):
    rows = rows_of(built)
    chosen = vqagen.load(built, image_shifts="fog,style", question_shifts=["persona"], severity=5, answer_risk=False)
    expected = [r for r in rows if (r["image_shift"], r["severity"], r["answer_risk"]) == ("fog", 5, None)]
    assert ids(chosen) == ids(expected) and len(chosen) == len(expected) == 16
    assert {sample["answer_risk"] for sample in vqagen.load(built, answer_risk=True)} == {
        "weather",
        "small_object",
        "obscured",
    }
    with pytest.raises(InputError, match="Did you mean 'fog'"):
        vqagen.load(built, image_shifts="fogg")


@settings(max_examples=12)
@given(st.sampled_from(VIEWS), st.integers(1, 7), st.booleans(), st.sampled_from([None, False]))
def test_ranks_share_the_rows_evenly(built, view, ranks, shuffle, risk):
    options = {"view": view, "shuffle": shuffle, "shuffle_rows": 9, "answer_risk": risk}
    shares = [vqagen.load(built, rank=rank, world_size=ranks, **options) for rank in range(ranks)]
    seen = list(map(ids, shares))
    assert list(map(len, seen)) == list(map(len, shares)) and max(map(len, seen)) - min(map(len, seen)) <= 1
    assert Counter(each for share in seen for each in share) == Counter(
        ids(vqagen.load(built, None, view, answer_risk=risk))
    )


def test_workers_of_two_ranks_shuffle_anew_each_epoch(built):
    transform = v2.Compose([v2.Resize((8, 8)), v2.ToImage()])
    shares = [vqagen.load(built, shuffle=True, transform=transform, rank=rank, world_size=2) for rank in range(2)]
    loaders = [DataLoader(share, None, num_workers=2, persistent_workers=True) for share in shares]
    orders = []
    for epoch in (0, 1, 0):
        for share in shares:
            share.set_epoch(epoch)
        samples = [sample for loader in loaders for sample in loader]
        assert sorted(ids(samples)) == sorted(ids(rows_of(built))) and samples[0]["image"].shape == (3, 8, 8)
        orders.append(ids(samples))
    assert orders[0] == orders[2] != orders[1]


def contents(samples):
    return Counter((sample["image"].tobytes(), sample["question"], sample["answer"]) for sample in samples)


def read_back(name, data):
    source = open_source(name, str(data), None)
    return [
        {"image": Image.open(io.BytesIO(read_bytes(photo.location))), "question": q.text, "answer": q.answer}
        for split in source.splits
        for photo in source.read(split)[0]
        for q in photo.questions
    ]


@pytest.mark.parametrize("view", VIEWS)
def test_webdataset(built, cli, out, view, monkeypatch):
    monkeypatch.setattr("vqagen.dataset.exports.webdataset.SHARD_BYTES", 60_000)
    cli("export", built, "--format=webdataset", f"--out={out}", f"--view={view}")
    expected = contents(vqagen.load(built, view=view))
    samples = webdataset.WebDataset(sorted(map(str, out.glob("*.tar"))), shardshuffle=False).decode("pil")
    assert contents(sample["json"] | {"image": sample["jpg"]} for sample in samples) == expected
    opened = datasets.load_dataset(str(out))
    assert (
        contents(row["json"] | {"image": row["jpg"]} for split in ("train", "val") for row in opened[split]) == expected
    )


@pytest.mark.parametrize("view", VIEWS)
def test_vqa_layout_and_its_official_results(built, cli, out, view, tmp_path):
    cli("export", built, "--format=vqa", f"--out={out}", f"--view={view}")
    samples = read_back("vqa_v2", out)
    assert contents(samples) == contents(vqagen.load(built, view=view))
    assert len(list(out.glob("*/*.jpg"))) == len({sample["image"].tobytes() for sample in samples})
    labels = json.loads((out / "v2_mscoco_val2014_annotations.json").read_text())["annotations"]
    results = [{"question_id": label["question_id"], "answer": label["multiple_choice_answer"]} for label in labels]
    (tmp_path / "results.json").write_text(json.dumps(results))
    assert json.loads(cli("score", built, tmp_path / "results.json", "--json").out)["accuracy"] == {view: 100}


def test_llava(built, cli, out):
    cli("export", built, "--format=llava", f"--out={out}", "--split=val", "--skip-risky")
    assert contents(read_back("llava", out / "val.json")) == contents(vqagen.load(built, "val", answer_risk=False))
    with pytest.raises(InputError, match="not empty"):
        cli("export", built, "--format=llava", f"--out={out}")


def test_lmms_eval_task(built, cli, out):
    cli("export", built, "--format=lmms-eval", f"--out={out}", "--split=val", "--view=question")
    docs = datasets.load_dataset("parquet", data_files={"val": str(out / "val.parquet")})["val"]
    assert contents(docs) == contents(vqagen.load(built, "val", "question"))
    task = runpy.run_path(str(out / "vqagen_task.py"))
    results = [task["process_results"](doc, [doc["answer"].upper() if n % 2 else "?"]) for n, doc in enumerate(docs)]
    assert task["mean_accuracy"]([result["accuracy"] for result in results]) == 50


def test_an_export_writes_nothing_beside_a_folder_that_is_there(built, cli, tmp_path):
    """Its parent may be read-only."""
    (tmp_path / "parent/out").mkdir(parents=True)
    before = (tmp_path / "parent").stat().st_mtime_ns
    cli("export", built, "--format=llava", f"--out={tmp_path}/parent/out")
    assert (tmp_path / "parent").stat().st_mtime_ns == before
    assert sorted(os.listdir(tmp_path / "parent/out")) == ["images", "train.json", "val.json"]


@pytest.mark.parametrize(("is_there", "killed_in"), [(False, "write_bytes"), (True, "write_bytes"), (True, "rename")])
def test_an_export_that_was_killed_is_run_again(built, cli, tmp_path, is_there, killed_in):
    out = tmp_path / "parent/out"
    (out if is_there else out.parent).mkdir(parents=True)
    dying = f"do = Path.{killed_in}; Path.{killed_in} = lambda *given: (do(*given), os._exit(9))"
    program = f"import os, vqagen.cli, vqagen.dataset.exports; from pathlib import Path; {dying}; vqagen.cli.main()"
    flags = ["export", built, "--format=llava", f"--out={out}"]
    assert subprocess.run([sys.executable, "-c", program, *flags]).returncode == 9
    cli(*flags)
    assert (os.listdir(out.parent), sorted(os.listdir(out))) == (["out"], ["images", "train.json", "val.json"])


def test_an_lmms_eval_task_finds_its_rows_under_any_name(built, cli, tmp_path):
    out = tmp_path / "run[1] \N{CAMERA}*"
    cli("export", built, "--format=lmms-eval", "--view=clean", "--split=val", f"--out={out}")
    task = yaml.load((out / "vqagen_clean_val.yaml").read_text(), yaml.BaseLoader)
    assert len(datasets.load_dataset(task["dataset_path"], **task["dataset_kwargs"])["val"]) == 8
