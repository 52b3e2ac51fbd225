import hashlib
import json
import os
import subprocess
import sys
from collections import Counter

import pytest
import torch
from safetensors.torch import load_file, save_file
from scipy import stats

import vqagen
from tests import tiny_vision_models as tiny
from tests.processes import free_port
from tests.published_samples import V2_VAL, record, vqa
from tests.sources import lines_of, rows_of, write_vqa
from vqagen import InputError
from vqagen.core.tables import render
from vqagen.dataset.built import Built
from vqagen.training.data import TrainingSet, soft_targets
from vqagen.training.experiment_report import differences_from, experiment_tables
from vqagen.training.trainer import Trainer

TINY = ["--set=width=16", "--set=batch_size=4", "--set=image_size=32"]
OWN_MODEL = """
from torch import nn
class Bag(nn.Module):
    def __init__(self, tokens, answers):
        super().__init__()
        self.words, self.pixels, self.out = nn.Embedding(tokens, 8), nn.Linear(3, 6), nn.Linear(14, answers)
    def embed_image(self, images):
        cells = self.pixels(images[..., ::16, ::16].flatten(2).mT)
        return cells, cells[..., 0].isfinite()
    def embed_text(self, tokens, mask):
        return self.words(tokens), mask
    def answer(self, image, text):
        words = (text.values * text.mask[..., None]).sum(1)
        return self.out(nn.functional.pad(words, (0, 6)) + nn.functional.pad(image.values.mean(1), (8, 0)))
"""


def weights(folder):
    return {name: tensor.tolist() for name, tensor in load_file(folder / "checkpoint.safetensors").items()}


def test_each_epoch_has_each_row_once_across_blocks_and_ranks(built):
    rows = TrainingSet(Built(str(built), "train"), ["joint"], 0, block_bytes=1)
    expected = Counter((row["image"]["bytes"], row["question"]) for row in rows_of(built) if len(row["image_id"]) == 1)
    first, second = (
        [e[:2] for step in steps for rank in (0, 1) for e in rows.batch(step, 4, rank, 2)]
        for steps in (range(9), range(9, 18))
    )
    assert Counter(first) == Counter(second) == expected and first != second
    [example] = rows.batch(0, 1)
    assert sorted(soft_targets([example], {answer: n for n, answer in enumerate(example.credit)})[0]) == pytest.approx(
        [0.3, 1]
    )


@pytest.mark.parametrize("model", ["relnet", "mac", "vilt"])
def test_mango_with_default_settings_learns_three_photos(built, cli, tmp_path, build, out, model):
    build(data=write_vqa(tmp_path / "three", {"train": 3}, per_photo=3), image_shifts="corruption")
    cli("train", out, f"--model={model}", "--method=mango", "--steps=60", f"--out={tmp_path}/model")
    cli("predict", out, f"--model={tmp_path}/model", f"--out={tmp_path}/p.jsonl")
    assert json.loads(cli("score", out, tmp_path / "p.jsonl", "--json").out)["accuracy"]["joint"] >= 70


@pytest.mark.parametrize(
    ("model", "method"), [("relnet", "mango"), ("lxmert", "mango"), ("mac", "pgd"), ("vilt", "gaussian")]
)
def test_an_interrupted_run_resumes_to_the_same_weights(built, cli, tmp_path, monkeypatch, model, method):
    command = [
        "train",
        built,
        f"--model={model}",
        f"--method={method}",
        "--steps=24",
        *TINY,
        "--set=checkpoint_every=5",
    ]
    command += [
        "--set=generator_every=4",
        "--set=retrain_every=9",
        "--set=retrain_steps=2",
        "--set=generator_learning_rate=0.01",
    ]
    cli(*command, f"--out={tmp_path}/unbroken")
    step = Trainer.step
    for stop in (7, 13):
        with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
            # Its steps are not measured, which must change nothing.
            patch.setattr(Trainer, "step", lambda run, at, measure, stop=stop: step(run, at) if at < stop else 1 / 0)
            cli(*command, f"--out={tmp_path}/broken")
    with pytest.raises(InputError, match="10 of its 24 steps"):
        cli("predict", built, f"--model={tmp_path}/broken", f"--out={tmp_path}/p.jsonl")
    cli(*command, f"--out={tmp_path}/broken")
    assert weights(tmp_path / "broken") == weights(tmp_path / "unbroken")
    assert [line["step"] for line in lines_of(tmp_path / "broken/metrics.jsonl")] == [10, 20, 24]
    with pytest.raises(InputError, match="views was"):
        cli(*command, f"--out={tmp_path}/broken", "--view=clean")


def test_two_processes_train_as_one_with_twice_the_batch(built, cli, tmp_path):
    command = ["train", str(built), "--model=vilt", "--steps=5", "--set=width=16", "--set=learning_rate=0.001"]
    command += ["--set=word_dropout=0"]
    cli(*command, "--set=batch_size=8", "--set=gradient_checkpointing=true", f"--out={tmp_path}/one")
    group = {"WORLD_SIZE": "2", "MASTER_ADDR": "127.0.0.1", "MASTER_PORT": str(free_port()), "GLOO_SOCKET_IFNAME": "lo"}
    environments = [os.environ | group | {"RANK": n, "LOCAL_RANK": n, "ACCELERATE_USE_CPU": "true"} for n in "01"]
    launch = [sys.executable, "-m", "vqagen", *command, "--set=batch_size=4", f"--out={tmp_path}/two"]
    ranks = [subprocess.Popen(launch, env=environment) for environment in environments]
    try:
        assert [rank.wait(200) for rank in ranks] == [0, 0]
    finally:
        for rank in ranks:
            rank.kill()
    one, two = (load_file(tmp_path / name / "checkpoint.safetensors") for name in ("one", "two"))
    assert torch.cat([(one[name] - two[name]).flatten() for name in one]).abs().mean() < 1e-6


@pytest.mark.parametrize("method", ["gaussian", "pgd", "mango"])
def test_a_users_own_model(built, cli, tmp_path, method):
    (tmp_path / "mine.py").write_text(OWN_MODEL)
    own, flags = f"{tmp_path}/mine.py:Bag", ["--steps=60", "--set=learning_rate=0.03", "--image-shifts=fog", "--json"]
    summary = json.loads(cli("train", built, f"--model={own}", f"--method={method}", f"--out={tmp_path}/m", *flags).out)
    assert (summary["rows"], summary["train_accuracy"]) == (24, 100)
    predict = ["predict", built, f"--model={tmp_path}/m", f"--out={tmp_path}/p.jsonl"]
    with pytest.raises(InputError, match="--model-class"):
        cli(*predict)
    assert "300 new predictions" in cli(*predict, f"--model-class={own}").out


def test_pretrained_lxmert_on_a_backbone_and_on_region_files(built, cli, tmp_path):
    lxmert, resnet = (tiny.saved(make, tmp_path / make.__name__) for make in (tiny.lxmert, tiny.resnet))
    command = ["train", built, "--model=lxmert", f"--init={lxmert}", "--method=mango", "--steps=2", *TINY]
    with pytest.raises(InputError, match="regions of width 8, not 16"):
        cli(*command, f"--out={tmp_path}/bare")
    cli(*command, f"--set=backbone={resnet}", f"--out={tmp_path}/grid", "--set=precision=no")
    trained, start = load_file(tmp_path / "grid/checkpoint.safetensors"), load_file(lxmert / "model.safetensors")
    assert 0 < (trained["model.body.pooler.dense.weight"] - start["pooler.dense.weight"]).abs().max() < 1e-3
    regions = {}
    for number, row in enumerate(rows_of(built)):
        key, count = hashlib.sha256(row["source_image"]["bytes"]).hexdigest(), 2 + number // 12
        regions |= {f"{key}.features": torch.rand(count, 8), f"{key}.boxes": torch.rand(count, 4)}
    save_file(regions, tmp_path / "regions.safetensors")
    cli(*command, f"--set=features={tmp_path}/regions.safetensors", "--view=question", f"--out={tmp_path}/regions")
    (resnet / "model.safetensors").unlink()
    for name in ("grid", "regions"):
        assert (
            "20 new"
            in cli("predict", built, f"--model={tmp_path}/{name}", "--view=clean", f"--out={tmp_path}/{name}.jsonl").out
        )
    with pytest.raises(InputError, match="shifted ones too"):
        cli("predict", built, f"--model={tmp_path}/regions", f"--out={tmp_path}/all.jsonl")


@pytest.fixture
def experiment(cli, tmp_path):
    def run(*arguments, seeds="0"):
        flags = [f"--out={tmp_path}/runs", "--steps=3", f"--seeds={seeds}", *TINY]
        report = json.loads(cli("experiment", *arguments, *flags, "--json").out)
        assert all(label in cli("experiment", *arguments, *flags).out for label in list(report["results"])[:1])
        return report

    return run


def test_mean_and_deviation_over_seeds(built, experiment, cli, tmp_path):
    joint = experiment("shifts", built, seeds="0,1")["results"]["trained clean"]["joint"]
    files = sorted(tmp_path.glob("runs/*/seed-*/predictions/joint.jsonl"))
    first, second = (json.loads(cli("score", built, file, "--json").out)["accuracy"]["joint"] for file in files)
    assert [joint["value"], joint["deviation"]] == pytest.approx(
        [(first + second) / 2, abs(first - second) / 2**0.5], abs=1e-3
    )


@pytest.mark.parametrize(("name", "arms"), [("methods", 5), ("ablation", 8), ("components", 5)])
def test_method_experiments_train_each_arm_differently(built, experiment, tmp_path, name, arms):
    assert (
        len(experiment(name, built, "--sample=2", "--set=retrain_every=1", "--set=retrain_steps=1")["results"]) == arms
    )
    assert len({path.read_bytes() for path in tmp_path.glob("runs/*/seed-0/checkpoint.safetensors")}) == arms


def test_differences_are_paired_by_seed():
    runs = {"plain": {"joint": [50, 60, 70, 55, 65]}, "robust": {"joint": [52, 61, 73, 57, 68]}}
    expected = stats.ttest_rel(runs["robust"]["joint"], runs["plain"]["joint"]).confidence_interval()
    [(label, tests)] = differences_from("plain", runs).items()
    assert (label, tests["joint"]["value"]) == ("robust", 2.2)
    assert tests["joint"]["interval"] == pytest.approx([expected.low, expected.high], abs=1e-4)


def test_tuning_sees_only_training_photos_and_its_best_trial_is_used(built, cli, tmp_path):
    flags = [f"--out={tmp_path}", "--steps=100", "--seeds=0", "--set=image_size=32", "--set=batch_size=10"]
    flags += ["--tune=learning_rate=1e-9,0.002", "--json"]
    report = json.loads(cli("experiment", "shifts", built, *flags).out)
    best, worst = report["tuning"]["trained clean"]
    assert best["settings"] == {"learning_rate": "0.002"} and best["validation"] > worst["validation"]
    final = json.loads((tmp_path / "trained-clean/seed-0/vqagen-model.json").read_text())
    assert (final["settings"]["learning_rate"], final["data"]["rows"]) == (0.002, 12)
    photo_of = {row["question_id"]: row["image_id"] for row in vqagen.load(built, split="train", view="clean")}
    for trial in tmp_path.glob("trained-clean/trial-*"):
        assert len({photo_of[line["id"]] for line in lines_of(trial / "predictions/clean.jsonl")}) == 1
        assert json.loads((trial / "vqagen-model.json").read_text())["data"]["rows"] == 10
    assert "learning_rate=0.002" in render(experiment_tables(report), "markdown")


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--tune=mango.epsilon=0.1,1"], "1 for standard, 1 for gaussian, 1 for pgd, 2 for mango"),
        (["--tune=mongo.epsilon=0.1,1"], "mongo"),
        (["--tune=epsilon=0.1,-1"], "Bad setting"),
        (["--tune=method=pgd,mango"], "cannot be tuned"),
        (["--tune=epsilon=1", "--tune=pgd.epsilon=2"], "has both"),
        (["--tune=epsilon="], "has no values"),
        (["--tune=epsilon=1,2", "--set=epsilon=3"], "both --set and --tune"),
        (["--tune=epsilon=1", "--tune=epsilon=2"], "twice"),
    ],
)
def test_unequal_or_unclear_tuning_is_refused_before_any_training(built, cli, tmp_path, flags, message):
    with pytest.raises(InputError, match=message):
        cli("experiment", "methods", built, f"--out={tmp_path}/runs", *flags)
    assert not (tmp_path / "runs").exists()


def test_trials_that_are_one_model_are_named(built, cli, tmp_path, caplog):
    cli("experiment", "shifts", built, f"--out={tmp_path}", "--steps=1", "--seeds=0", *TINY, "--tune=epsilon=1,2")
    assert caplog.text.count("is the same model as") == 1


def test_a_preset_gives_the_papers_row_and_yields_to_flags(built, cli, tmp_path):
    cli("train", built, "--preset=vqa_cp_v2_large", "--steps=1", "--set=image_mask=0.2", *TINY, f"--out={tmp_path}")
    settings = json.loads((tmp_path / "vqagen-model.json").read_text())["settings"]
    expected = {"method": "mango", "steps": 1, "image_mask": 0.2, "text_mask": 0.6, "kl": False, "beta": 1}
    assert settings.items() >= (expected | {"generator_learning_rate": 1e-6, "accumulation": 8}).items()
    [line] = lines_of(tmp_path / "metrics.jsonl")
    assert line["loss"] > line["answer_loss"] and line["generator_rise"] != line["random_rise"]
    with pytest.raises(InputError, match="vqa_cp_v2"):
        cli("train", built, "--preset=vqa_cp", f"--out={tmp_path}")


def test_questions_that_training_has_are_left_out_of_tests(built, experiment, data, tmp_path):
    leaked = record(5, "no", 1, question="is it raining")
    same_id = record(1000, "no", 1, question="Is it snowing?")
    for name, content in vqa(*(n.replace("val", "train") for n in V2_VAL), [leaked, same_id]).items():
        (data / name).write_text(json.dumps(content))
    report = experiment("transfer", built, f"vqa_v2={data}", f"--test=vqa_v2={data}@train")
    assert report["excluded_questions"] == {
        "out": {"out": 0, "vqa_v2": 0, "vqa_v2@train": 1},
        "vqa_v2": {"out": 0, "vqa_v2": 0, "vqa_v2@train": 2},
    }
    assert [line["id"] for path in tmp_path.glob("runs/out/*/predictions/*train*l") for line in lines_of(path)] == [
        "1000"
    ]
    assert report["results"]["vqa_v2"]["vqa_v2@train"]["value"] is None


def test_seen_to_unseen_splits(build, out, built, experiment, llm, tiny_models, tmp_path):
    settings = {"guard.enabled": False, "translation.engine": "transformers"}
    settings |= {
        "translation.forward_model": tiny_models / "en-fr",
        "translation.backward_model": tiny_models / "fr-en",
    }
    shifts = {
        "image_shifts": "fog,frost,art,cartoon",
        "question_shifts": "translation_1,indian_critic,indian_college_student",
    }
    build(recipe="small", protocol="unseen", llm_url=llm.url, settings=settings, **shifts)
    assert len(experiment("splits", out)["results"]) == 8
    tested = {
        line["id"] for line in lines_of(tmp_path / "runs/style-persona/seed-0/predictions/held-back-shifts.jsonl")
    }
    pairs = {(row["image_shift"], row["question_shift"]) for row in vqagen.load(out) if row["id"] in tested}
    assert pairs == {("cartoon", "indian_college_student")}
    with pytest.raises(InputError, match="--protocol unseen"):
        experiment("splits", built)
