"""What each format version stored must keep opening. The files in released/ are never remade."""

import json
import shutil
from pathlib import Path

import datasets
import pytest
from safetensors.torch import load_file

import vqagen
from tests.colours import PERFECT, as_source, write_lines
from tests.llm_server import failure, good_reply
from tests.sources import lines_of, rows_of, shard_times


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


@pytest.fixture
def resume_rewrites(v1, scheduler, llm):
    """The build in unfinished_rewrites has one of its two shards, checked by the guard of its release."""
    options = {"image_shifts": "brightness,contrast", "question_shifts": "british_critic,indian_critic"}
    options |= {"settings": {"output.image_format": "png", "rewrites.batch_texts": 1}, "shard_images": 1}
    options |= {"llm_url": llm.url, "scheduler": scheduler, "progress": False}
    return lambda **changes: vqagen.build(
        "table", v1 / "source/rows.csv", v1 / "unfinished_rewrites", **options | changes
    )


def test_unfinished_rewrites_stay_and_the_new_guard_checks_the_rest(v1, resume_rewrites, llm, cli):
    out = v1 / "unfinished_rewrites"
    released = json.loads((out / "manifest.json").read_text())
    kept = [out / "data/train-00000.parquet", out / "records/rewrites/persona-00000.jsonl"]
    before = [(path.read_bytes(), path.stat().st_mtime_ns) for path in kept]

    llm.respond = lambda body: failure(429, code="insufficient_quota")
    with pytest.raises(vqagen.BuildStopped):
        resume_rewrites()
    llm.respond = good_reply
    manifest = resume_rewrites()

    assert [(path.read_bytes(), path.stat().st_mtime_ns) for path in kept] == before
    assert "What color is it?" not in llm.questions
    [earlier] = manifest["made_earlier"]
    assert (earlier["shards"], earlier["rewrites"]) == (["train-00000"], ["persona-00000.jsonl"])
    assert (earlier["models"], earlier["fingerprint"]) == (released["models"], released["fingerprint"])
    assert manifest["models"].keys() == {"guard.quick", "guard.entailment"}
    assert all(0.6 <= line["score"] < 1 for line in lines_of(out / "records/rewrites/persona-00001.jsonl"))
    assert {"device": "unrecorded", "precision": "unrecorded"} in manifest["devices"]["guard.quick"]
    assert "More than one version of vqagen" in (out / "README.md").read_text()
    assert cli("verify", out).out == "ok: 2 shards, 4 rows\n"


def test_a_remade_shard_is_no_longer_listed_as_earlier_and_the_change_is_said_once(v1, resume_rewrites, caplog):
    first = resume_rewrites()
    assert resume_rewrites() == first
    (v1 / "unfinished_rewrites/data/train-00000.parquet").unlink()
    [earlier] = resume_rewrites()["made_earlier"]
    assert (earlier["shards"], earlier["rewrites"]) == ([], ["persona-00000.jsonl"])
    assert caplog.text.count("begun with an earlier version of the guard and the rewriters") == 1
    assert "made_earlier" not in resume_rewrites(overwrite=True)


def test_a_persona_of_the_users_own_still_may_not_change(v1, resume_rewrites):
    (v1 / "mine.toml").write_text('[personas.british_critic]\ndescription = "another critic"')
    settings = {"output.image_format": "png", "rewrites.batch_texts": 1, "personas.file": v1 / "mine.toml"}
    with pytest.raises(vqagen.InputError, match="the persona british_critic changed"):
        resume_rewrites(settings=settings)


def test_an_unfinished_small_build_goes_on_with_the_embedded_rewriter(v1, scheduler, cli):
    out = v1 / "unfinished_small"
    kept = [out / "data/train-00000.parquet", out / "records/rewrites/persona-00000.jsonl"]
    before = [path.read_bytes() for path in kept]
    options = {"image_shifts": "brightness,contrast", "question_shifts": "translation_1,british_professor"}
    options |= {"settings": {"output.image_format": "png", "rewrites.batch_texts": 1}, "shard_images": 1}
    # The release had no such settings to disagree with.
    options["settings"] |= {"translation.certainty": 0, "personas.certainty": 0}
    manifest = vqagen.build("table", v1 / "source/rows.csv", out, recipe="small", scheduler=scheduler, **options)

    assert [path.read_bytes() for path in kept] == before
    [earlier] = manifest["made_earlier"]
    assert earlier["shards"] == ["train-00000"] and "SmolLM2" in earlier["models"]["personas.model"]["name"]
    assert "personas.embedded" in manifest["models"] and "personas.model" not in manifest["models"]
    assert manifest["strength"]["shifts"]["british_professor"]["rewrites"] == 1
    assert "Might I enquire" not in (out / "records/rewrites/persona-00001.jsonl").read_text()
    assert cli("verify", out).out == "ok: 2 shards, 4 rows\n"


def test_half_trained_model(v1, cli):
    flags = ["--method=mango", "--steps=4", "--set=width=8", "--set=image_size=32", "--set=batch_size=2"]
    before = (v1 / "model/vqagen-model.json").read_bytes()
    assert json.loads(cli("train", v1 / "dataset", f"--out={v1}/model", *flags, "--json").out)["steps"] == 4
    assert (v1 / "model/vqagen-model.json").read_bytes() == before
    # The release itself, going on from this checkpoint, ends with these weights.
    total = sum(each.double().abs().sum() for each in load_file(v1 / "model/checkpoint.safetensors").values())
    assert total.item() == pytest.approx(416.64306, abs=2e-3)
    with pytest.raises(vqagen.InputError, match=r"epsilon was 1\.0 and is now 0\.1"):
        cli("train", v1 / "dataset", f"--out={v1}/model", *flags, "--set=epsilon=0.1")
    assert "10 new predictions" in cli("predict", v1 / "dataset", f"--model={v1}/model", f"--out={v1}/p.jsonl").out


def test_an_experiment_that_a_release_began_keeps_its_settings_in_every_run(v1, built, cli, tmp_path):
    shutil.copytree(v1 / "model", tmp_path / "runs/trained-clean/seed-0")
    cli("experiment", "shifts", built, "--steps=1", "--seeds=1", "--sample=1", f"--out={tmp_path}/runs")
    settings = json.loads((tmp_path / "runs/trained-clean/seed-1/vqagen-model.json").read_text())["settings"]
    assert (settings["word_dropout"], settings["epsilon_unit"]) == (0, "absolute")


@pytest.mark.parametrize("name", ["dataset", "sample", "source"])
def test_predictions_are_scored_and_resumed(v1, cli, caplog, name):
    path, flags = v1 / f"predictions/{name}.jsonl", ["--sample=1"] * (name == "sample")
    dataset = as_source(v1 / "source/rows.csv") if name == "source" else [v1 / "dataset"]
    lines = lines_of(path)
    for _ in range(2):
        report = json.loads(cli("score", *dataset, path, "--json").out)
        assert (set(report["accuracy"].values()), report["warnings"]) == ({100}, [])
        write_lines(path, lines[:-1])
        assert " 1 new predictions" in cli("predict", *dataset, f"--model={PERFECT}", f"--out={path}", *flags).out
        assert lines_of(path) == lines
    assert caplog.text.count("An earlier vqagen began") == 1


def test_predictions_on_an_unfinished_build_go_on(v1, cli):
    path = v1 / "predictions/unfinished.jsonl"
    assert " 5 new predictions" in cli("predict", v1 / "dataset", f"--model={PERFECT}", f"--out={path}").out
    assert set(json.loads(cli("score", v1 / "dataset", path, "--json").out)["accuracy"].values()) == {100}


def test_predictions_are_still_refused_on_another_build(v1, built, cli):
    with pytest.raises(vqagen.InputError, match="another build"):
        cli("score", built, v1 / "predictions/dataset.jsonl")


def test_version_1_reads_as_if_it_had_the_later_columns(v1):
    for view in ("joint", "image", "clean"):
        for sample in vqagen.load(v1 / "dataset", view=view):
            assert (sample["source_answer"], sample["source_answers"]) == (sample["answer"], [sample["answer"]])
            assert [sample[name] for name in ("choices", "context", "relabelled_by")] == [None] * 3


def test_a_seed_shuffles_as_in_the_first_release(v1):
    samples, orders = vqagen.load(v1 / "dataset", shuffle=True, shuffle_rows=2, seed=3), []
    for epoch in range(3):
        samples.set_epoch(epoch)
        orders.append(" ".join(sample["id"] for sample in samples))
    assert orders == ["b-01s3 a-00s3 a-01s3 b-00s3", "a-01s3 a-00s3 b-00s3 b-01s3", "a-00s3 a-01s3 b-00s3 b-01s3"]


@pytest.fixture
def v2(tmp_path):
    return shutil.copytree(Path(__file__).parent / "released/v2", tmp_path / "v2")


def test_version_2_dataset_and_predictions(v2, cli):
    assert cli("verify", v2 / "dataset").out == "ok: 2 shards, 8 rows\n"
    assert set(datasets.load_dataset(str(v2 / "dataset"), split="train")["source_answer"]) == {"blue", "no", "white"}
    labels = {
        view: {sample["answer"] for sample in vqagen.load(v2 / "dataset", view=view) if sample["question_id"] == "a"}
        for view in ("clean", "image", "question", "joint")
    }
    assert labels == {"clean": {"blue"}, "image": {"blue", "yellow"}, "question": {"no"}, "joint": {"no", "yellow"}}
    report = json.loads(cli("score", v2 / "dataset", v2 / "predictions.jsonl", "--json").out)
    assert (set(report["accuracy"].values()), report["warnings"]) == ({100}, [])


def test_version_2_unfinished_build(v2, scheduler, llm, cli):
    out, finished = v2 / "unfinished", shard_times(v2 / "unfinished")
    options = {"image_shifts": "contrast,art", "question_shifts": "british_critic", "shard_images": 1}
    options |= {"settings": {"output.image_format": "png", "rewrites.batch_texts": 1}, "llm_url": llm.url}
    manifest = vqagen.build("table", v2 / "source/rows.csv", out, recipe="small", scheduler=scheduler, **options)
    assert len(finished) == 1 and finished.items() <= shard_times(out).items()
    assert "Is it red?" not in llm.questions and manifest["format_version"] == 2
    assert cli("verify", out).out == "ok: 2 shards, 6 rows\n"


def test_a_release_is_made_again_with_its_exclusion(tmp_path, scheduler):
    v2 = Path(__file__).parent / "released/v2"
    options = {"data": v2 / "source", "out": tmp_path / "out", "scheduler": scheduler, "progress": False}
    manifest = vqagen.build(from_=v2 / "release", **options)
    released, remade = rows_of(v2 / "release"), rows_of(tmp_path / "out")
    assert manifest["excluded"] == {"rows": 1, "reasons": {"an example": 1}}
    assert [(row["id"], row["question"], row["answer"]) for row in remade] == [
        (row["id"], row["question"], row["answer"]) for row in released
    ]
