import json
import shutil

import datasets
import pytest

import vqagen
from tests.processes import run_vqagen
from tests.sources import annotations_path, photo, photo_path, rows_of, shard_times
from vqagen import BuildStopped, InputError
from vqagen.dataset.folder import Dataset
from vqagen.dataset.inspection import status, verify
from vqagen.dataset.lock import locked


def test_a_finished_build_is_left_alone_wherever_its_source_moves(build, data, out, tmp_path):
    manifest, times = build(), shard_times(out)
    moved = data.rename(tmp_path / "moved")
    shutil.rmtree(out / "records")
    options = {"image_shifts": ["contrast", "fog"], "settings": {"llm.concurrency": 2}, "scheduler": None, "workers": 3}
    assert build(data=moved, **options) == manifest
    assert shard_times(out) == times


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"seed": 1}, "seed was 0 and is now 1"),
        ({"severity": "3,5"}, "severity was 3 and is now 3,5"),
        ({"image_shifts": "fog"}, "image_shifts was fog,contrast and is now fog"),
        ({"limit": 1}, "limit was unset"),
        ({"split": "val"}, "split was train,val"),
        ({"settings": {"output.jpeg_quality": 80}}, "output.jpeg_quality was 95"),
    ],
)
def test_other_settings_are_refused_by_name(build, out, options, message):
    manifest = build()
    with pytest.raises(InputError, match=message):
        build(**options)
    assert json.loads((out / "manifest.json").read_text()) == manifest


def test_changed_inputs_are_refused_by_name(build, data, tmp_path, tiny_models):
    model = shutil.copytree(tiny_models / "fr-en", tmp_path / "model")
    photo(1).save(tmp_path / "mine.png")
    settings = {"style.images.mine": tmp_path / "mine.png", "guard.enabled": False}
    settings |= {"translation.forward_model": tiny_models / "en-fr", "translation.backward_model": model}
    options = {"recipe": "small", "image_shifts": "mine", "question_shifts": "translation", "settings": settings}
    build(**options)
    for path, message in [
        (annotations_path(data, "val"), "val annotations changed"),
        (photo_path(data, "train", 2), "the photo COCO_train2014_000000000002.jpg changed"),
        (tmp_path / "mine.png", "picture of style mine changed"),
        (model / "config.json", "translation.backward_model changed"),
    ]:
        before = path.read_bytes()
        path.write_bytes(before + b" ")
        with pytest.raises(InputError, match=message):
            build(**options)
        path.write_bytes(before)


def test_overwrite_deletes_only_what_vqagen_wrote(build, out):
    build(shard_images=1)
    for name in ("notes.txt", "data/mine.csv", "records/shards/mine.json"):
        (out / name).write_text("mine")
    assert build(split="val", overwrite=True)["counts"]["rows"] == len(rows_of(out)) == 8
    assert sorted(path.name for path in (out / "data").iterdir()) == ["mine.csv", "val-00000.parquet"]
    assert (out / "notes.txt").exists() and (out / "records/shards/mine.json").exists()


@pytest.mark.parametrize("name", ["thesis.tex", "manifest.json"])
def test_someone_elses_folder_is_refused_even_with_overwrite(build, out, name):
    out.mkdir()
    (out / name).write_text("{}")
    with pytest.raises(InputError, match="not a vqagen dataset"):
        build(overwrite=True)
    assert [path.name for path in out.iterdir()] == [name]


def test_two_builds_cannot_share_a_folder(build, out):
    with locked(Dataset(out)), pytest.raises(InputError, match="Another build is writing"):
        build()
    assert build()["complete"]


def test_verify_finds_damage_and_build_remakes_only_that(build, out, llm):
    options = {
        "shard_images": 1,
        "llm_url": llm.url,
        "question_shifts": "persona",
        "settings": {"guard.enabled": False},
    }
    manifest, rows, times = build(**options), rows_of(out), shard_times(out)
    assert run_vqagen("verify", out).returncode == 0
    flipped = bytearray((out / "data/train-00001.parquet").read_bytes())
    flipped[500] ^= 1
    (out / "data/train-00001.parquet").write_bytes(flipped)
    (out / "data/val-00000.parquet").unlink()

    result = run_vqagen("verify", out, "--json")
    assert (result.returncode, json.loads(result.stdout)["damaged"]) == (1, ["train-00001", "val-00000"])
    assert run_vqagen("status", out).stdout.startswith("damaged: 3 of 5 shards")
    with pytest.raises(InputError, match="missing or damaged"):
        vqagen.load(out)
    llm.shutdown()
    assert build(**options) == manifest
    assert rows_of(out) == rows and verify(out)["ok"]
    assert {name for name, _ in shard_times(out).items() - times.items()} == {
        "train-00001.parquet",
        "val-00000.parquet",
    }


def test_an_unfinished_dataset_says_so_everywhere(build, data, out):
    photo_path(data, "val", 1002).write_text("oops")
    with pytest.raises(InputError):
        build(strict=True, shard_images=1)
    assert "Unfinished" in (out / "README.md").read_text()
    assert (status(out)["state"], verify(out)["ok"]) == ("stopped", False)
    with pytest.raises(FileNotFoundError):
        datasets.load_dataset(str(out))
    with pytest.raises(InputError, match="unfinished"):
        vqagen.load(out)
    assert len(list(vqagen.load(out, allow_incomplete=True))) == len(rows_of(out))


def test_too_little_disk_stops_before_any_work(build, out, monkeypatch):
    monkeypatch.setattr(shutil, "disk_usage", lambda _: shutil._ntuple_diskusage(10**6, 10**6, 1000))
    with pytest.raises(BuildStopped, match=r"needs about .* has 1.0 kB free"):
        build()
    assert not out.exists()


def test_a_later_format_is_refused(build, out):
    manifest = build()
    (out / "manifest.json").write_text(json.dumps(manifest | {"format_version": 99}))
    with pytest.raises(InputError, match="Upgrade vqagen"):
        vqagen.load(out)
