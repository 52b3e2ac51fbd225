import json

import numpy as np
import pytest
import torch
from nltk.metrics.agreement import AnnotationTask
from nltk.metrics.distance import interval_distance
from nltk.translate.bleu_score import corpus_bleu
from nltk.translate.meteor_score import meteor_score
from pandas import DataFrame
from scipy import linalg, stats
from sklearn.metrics.pairwise import rbf_kernel
from statsmodels.stats.anova import AnovaRM

from tests.sources import lines_of
from vqagen import InputError
from vqagen.analysis import fidelity, wording
from vqagen.analysis.mmd import paired_mmd, two_sample_mmd
from vqagen.analysis.ratings import CONDITIONS, summarise
from vqagen.analysis.syntax import SYNTACTIC_FEATURES, syntactic_features


def test_mmd_is_the_unbiased_estimate(monkeypatch):
    monkeypatch.setattr("vqagen.analysis.mmd._BLOCK", 7)
    x, y = np.random.default_rng(0).normal([[[0]], [[0.5]]], size=(2, 20, 3))
    xx, yy, xy = (rbf_kernel(a, b, gamma=1 / 8) for a, b in ((x, x), (y, y), (x, y)))
    others = ~np.eye(20, dtype=bool)
    within = xx[others].mean() + yy[others].mean()
    assert two_sample_mmd(x, y, 2)["mmd"] == pytest.approx(within - 2 * xy.mean(), abs=1e-5)
    paired = paired_mmd(x, y, np.arange(20), 2)
    assert paired["mmd"] == pytest.approx(within - 2 * xy[others].mean(), abs=1e-5)
    repeated = paired_mmd(x.repeat(19, 0), y.repeat(19, 0), np.arange(20).repeat(19), 2)
    assert repeated == pytest.approx(paired, abs=1e-5)


def test_two_halves_of_one_set_do_not_differ():
    draws = np.random.default_rng(0).normal(size=(60, 2, 60, 4))
    for test in (lambda x, y: two_sample_mmd(x, y, 2.5), lambda x, y: paired_mmd(x, y, np.arange(60) // 3, 2.5)):
        results = [test(*halves) for halves in draws]
        assert abs(np.mean([result["mmd"] for result in results])) < 0.002
        assert sum(result["p"] <= 0.05 for result in results) <= 7
        assert test(draws[0, 0], draws[0, 1] + 1)["p"] < 0.01


def test_bleu_by_hand():
    # 5 of 7 tokens and 4 of 6 pairs are the source's. The rewrite is the longer, so there is no penalty.
    scores = wording.bleu([("Is the cat asleep?", "Well, is the cat asleep?")])
    assert [scores["1"], scores["2"]] == pytest.approx([5 / 7, (5 / 7 * 4 / 6) ** 0.5], abs=1e-5)


def test_bleu_and_meteor_agree_with_nltk_on_real_rewrites(shared):
    pairs = [(row["original"], row["rewrite"]) for row in lines_of(shared / "data/rewrites/labelled.jsonl")]
    references, hypotheses = [[wording.tokens(a)] for a, _ in pairs], [wording.tokens(b) for _, b in pairs]
    assert wording.bleu(pairs)["4"] == pytest.approx(corpus_bleu(references, hypotheses), abs=1e-6)
    if not wording.has_wordnet():
        pytest.skip("WordNet is not installed")
    assert wording.meteor(pairs) == pytest.approx(np.mean(list(map(meteor_score, references, hypotheses))), abs=1e-6)


def test_diversity_and_syntax():
    texts = {"a": "Is it red?", "b": "Is it blue?", "c": "Is it red!"}
    rows = [
        {"question_id": "1", "question": t, "question_shift": n, "question_family": "persona"} for n, t in texts.items()
    ]
    found = wording.diversity(rows)
    assert (found["within_question"], found["persona_pairs"]["a"]) == (0.3333, {"b": 0.5, "c": 0})
    features = dict(
        zip(SYNTACTIC_FEATURES, syntactic_features(["Sir, isn't she running? Could you say?"])[0], strict=True)
    )
    assert len(features) == 20 and (features["sentences"], features["words"]) == (2, 8)
    assert {features[name] for name in ("commas", "negations", "modals", "third_person", "participles")} == {1}


def test_frechet_distance_of_few_wide_vectors():
    x, y = np.random.default_rng(0).normal(size=(2, 10, 30))
    covariances = np.cov(x.T), np.cov(y.T)
    cross = linalg.svdvals((x - x.mean(0)) @ (y - y.mean(0)).T).sum() / 9
    expected = np.square(x.mean(0) - y.mean(0)).sum() + sum(map(np.trace, covariances)) - 2 * cross
    assert fidelity.frechet_distance(x, y) == pytest.approx(expected, rel=1e-5)


def test_analyze(built, cli, data, feature_models, monkeypatch):
    command = ["analyze", built, *feature_models, f"--against=vqa_v2={data}@train", f"--against={built}@val"]
    report = json.loads(cli(*command, "--json").out)
    assert list(report["mmd"]) == ["image_high", "image_low", "question_semantic", "question_syntactic"]
    assert all(value > 0 for value in report["mmd"].values()) and 1 > report["bleu"]["1"] > report["bleu"]["4"] > 0
    mild, heavy = (report["by_severity"][level]["mmd"]["image_low"] for level in "15")
    assert mild < heavy and report["by_image_shift"].keys() == {"fog", "contrast", "pixelate"}
    assert (
        "fid" not in report
        and report["frechet_distance"] > 0
        and "FID, KID and Inception Score" in report["not_computed"]
    )
    assert report["gaps"]["question_syntactic"]["out"].keys() == {"vqa_v2@train", "out@val"}
    monkeypatch.setattr("vqagen.analysis.features.load_model", None)
    assert f"{report['mmd']['image_high']:.4f}" in cli(*command).out


def test_inception_gives_fid_and_a_missing_model_is_named(built, cli, tmp_path, monkeypatch):
    from torch_fidelity.feature_extractor_inceptionv3 import FeatureExtractorInceptionV3 as Inception

    with monkeypatch.context() as patch:
        patch.setattr(Inception, "load_state_dict", lambda *_: None)
        torch.save({}, tmp_path / "inception.pth")
        untrained = Inception("untrained", ["2048"], str(tmp_path / "inception.pth"))
    torch.save(untrained.state_dict(), tmp_path / "inception.pth")
    settings = (f"inception={tmp_path}/inception.pth", f"image_model={tmp_path}", "text_model=none")
    printed = cli("analyze", built, "--sample=4", "--json", *(f"--set=analysis.{each}" for each in settings))
    report = json.loads(printed.out)
    assert report["models"] == {"inception": "Inception-v3", "fidelity": "Inception-v3"}
    assert report["inception_score"] == pytest.approx(1, abs=0.01) and None not in (report["fid"], report["kid"])
    assert report["mmd"]["image_high"] is None and "Use --set analysis.image_model" in printed.err


def test_rating_statistics_agree_with_their_libraries(tmp_path):
    items = {f"{number}{condition}": {"condition": condition} for number in range(4) for condition in CONDITIONS}
    (key := tmp_path / "key.json").write_text(json.dumps({"survey": "s", "items": items}))
    rng, records, files = np.random.default_rng(0), [], []
    for rater in "abcde":
        given = {item: int(rng.integers(1, 4) + 2 * ("irr" not in item)) for item in items}
        ratings = {
            item: {"relevance": value, "answer_right": "yes" if value > 2 else "no"} for item, value in given.items()
        }
        files.append(tmp_path / f"{rater}.json")
        files[-1].write_text(json.dumps({"survey": "s", "rater": rater, "ratings": ratings}))
        records += [(rater, item, value) for item, value in given.items()]
    summary, frame = summarise(key, files), DataFrame(records, columns=["rater", "item", "rating"])
    frame["condition"] = frame["item"].str[1:]
    anova = AnovaRM(frame, "rating", "rater", ["condition"], aggregate_func="mean").fit().anova_table.iloc[0]
    assert [summary["anova"]["F"], *summary["anova"]["df"], summary["anova"]["p"]] == pytest.approx(list(anova))
    means = frame.pivot_table("rating", "rater", "condition")
    contrast = summary["contrasts"]["generated - irrelevant"]
    assert [contrast["t"], contrast["p"]] == pytest.approx(stats.ttest_rel(means["generated"], means["irrelevant"]))
    assert summary["agreement"]["relevance"] == pytest.approx(AnnotationTask(records, interval_distance).alpha())
    assert summary["conditions"]["original"]["answer_right"] == 100
    with pytest.raises(InputError, match="same rater"):
        summarise(key, [*files, files[0]])
    files[0].write_text(files[0].read_text().replace('"s"', '"other"'))
    with pytest.raises(InputError, match="another survey"):
        summarise(key, files)
