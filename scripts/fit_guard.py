"""Fit the guard's logistic model, write vqagen/guard/parameters.json, and report on the held-out questions."""

import argparse
import json
import time
from collections import Counter
from pathlib import Path

import numpy as np
import torch
from guard_data import Example, further_pairs, labelled_pairs, small_edits
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GroupKFold, cross_val_predict
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from vqagen.guard import guard
from vqagen.guard.checks import Pair, failed_check
from vqagen.guard.features import FEATURES, FeatureModels
from vqagen.hub import find_model
from vqagen.paths import shipped
from vqagen.recipe import GuardSettings


def report(name: str, examples: list[Example], scores: np.ndarray) -> None:
    good = np.array([example.keep for example in examples])
    print(f"{name}: {good.sum()} good, {(~good).sum()} drift")
    for threshold in sorted({0.3, GuardSettings().threshold, 0.8, 0.9}):
        passed = scores >= threshold
        kept, drift = (passed & good).sum(), (passed & ~good).sum()
        print(
            f"  at {threshold}: {kept / good.sum():.1%} of good pass ({kept}); "
            f"{drift / passed.sum():.1%} of what passes is drift ({drift})"
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("labelled", type=Path, help="JSON lines of original, rewrite, answer and label")
    parser.add_argument("unlabelled", type=Path, help="the same without labels, of which guard_labels.txt has some")
    parser.add_argument("--embedding", default="sentence-transformers/all-MiniLM-L6-v2")
    parser.add_argument("--entailment", default="cross-encoder/nli-deberta-v3-small")
    arguments = parser.parse_args()
    torch.set_num_threads(1)
    models = find_model(arguments.embedding), find_model(arguments.entailment)

    labelled = labelled_pairs(arguments.labelled)
    tuning, edits = [example for example in labelled if not example.held_out], small_edits()
    tuning += further_pairs(arguments.unlabelled, "tuning")
    examples = tuning + edits
    pairs = [Pair(example.original, example.rewrite) for example in examples]
    scores = np.array([float(not failed_check(pair)) for pair in pairs])
    doubtful = [index for index, pair in enumerate(pairs) if scores[index] and guard.needs_models(pair)]
    features = FeatureModels(*models)([pairs[index] for index in doubtful])
    labels, questions = ([getattr(examples[index], field) for index in doubtful] for field in ("keep", "original"))

    model = make_pipeline(StandardScaler(), LogisticRegression(C=0.5))
    folds = {"groups": questions, "cv": GroupKFold(10), "method": "predict_proba"}
    scores[doubtful] = cross_val_predict(model, features, labels, **folds)[:, 1]
    report("Tuning questions, cross-validated", tuning, scores[: len(tuning)])
    report("Small edits, cross-validated", edits, scores[len(tuning) :])

    scaler, logistic = model.fit(features, labels)
    weights = logistic.coef_[0] / scaler.scale_
    guard.PARAMETERS.update(
        models={"embedding": arguments.embedding, "entailment": arguments.entailment},
        intercept=round(logistic.intercept_[0] - weights @ scaler.mean_, 4),
        weights=dict(zip(FEATURES, weights.round(4).tolist(), strict=True)),
    )
    shipped("guard", "parameters.json").write_text(json.dumps(guard.PARAMETERS, indent=2) + "\n")

    fitted, tuned_on = guard.Guard(*models, 0.0), {example.original.lower() for example in examples}
    held_out = [example for example in labelled if example.held_out]
    for name, pairs_of_set in {"Held out": held_out, "Blind test": further_pairs(arguments.unlabelled, "test")}.items():
        unseen = [example for example in pairs_of_set if example.original.lower() not in tuned_on]
        started = time.process_time()
        verdicts = fitted.check([(example.original, example.rewrite) for example in unseen])
        speed = len(unseen) / (time.process_time() - started)
        report(f"{name}, {speed:.0f} pairs a second on one core", unseen, np.array([v.score for v in verdicts]))
        print("  explicit checks:", dict(Counter(verdict.reason for verdict in verdicts if verdict.reason)))


if __name__ == "__main__":
    main()
