"""Scoring at VQA v2's size, and a MANGO step beside a PGD step."""

import json
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

import numpy as np

from benchmarks.generated import write_scorable
from benchmarks.measure import VQAGEN, cpu_seconds, print_ratio, run_measured
from vqagen.sources.vqa_v2 import OFFICIAL


def scoring(data: str) -> None:
    with TemporaryDirectory() as name:
        out, file = Path(name, "out"), Path(name, "predictions.jsonl")
        ids = write_scorable(out, OFFICIAL["val"].photos, OFFICIAL["val"].questions)
        answers = np.random.default_rng(0).zipf(1.5, len(ids)) % 3000
        with file.open("w") as lines:
            for row_id, answer in zip(ids, answers.tolist(), strict=True):
                lines.write(json.dumps({"id": row_id, "view": "joint", "answer": f"word {answer}"}) + "\n")
        usage = run_measured([*VQAGEN, "score", out, file, "--json"])
        print(f"Scoring {len(ids):,} predictions: {usage.seconds:.0f} s, {usage.driver_mb:,.0f} MB")


def training_steps(data: str) -> None:
    """Steps alternate between the methods. MANGO's time includes its share of retraining the generators."""
    from accelerate import Accelerator

    from vqagen.corpus import Subset, open_corpus
    from vqagen.training.data import TrainingSet
    from vqagen.training.settings import TrainSettings
    from vqagen.training.train import Run

    rows = TrainingSet(Subset(open_corpus(f"vqa_v2={data}"), "train"), ["clean"], 0, 10**9)
    for model in ("relnet", "vilt"):
        settings = {method: TrainSettings(model=model, method=method) for method in ("standard", "pgd", "mango")}
        runs = {method: Run(rows, each, Accelerator(), None) for method, each in settings.items()}
        times = [
            {method: cpu_seconds(lambda r=run, s=step: r.step(s))[0] for method, run in runs.items()}
            for step in range(60)
        ]
        plain, pgd, mango = (1000 * median(each[method] for each in times[20:]) for method in runs)
        interval = settings["mango"].retrain_every
        mango += 1000 * cpu_seconds(lambda r=runs["mango"], s=interval: r.method.after_step(s))[0] / interval
        print_ratio(f"A MANGO step of {model} (a plain one: {plain:.0f} ms)", mango, "PGD, three ascents", pgd, "ms")
