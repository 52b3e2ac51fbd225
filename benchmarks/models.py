"""Scoring at VQA v2's size, and a MANGO step beside a PGD step."""

from contextlib import chdir
from itertools import product
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

import numpy as np

from benchmarks.generated import write_scorable
from benchmarks.measure import VQAGEN, cpu_seconds, print_ratio, run_measured
from benchmarks.release import RELEASE, checked_out
from vqagen.dataset.built import Built
from vqagen.dataset.schema import VIEWS
from vqagen.evaluation.provenance import Provenance, questions_of, write_provenance
from vqagen.sources.vqa_v2 import OFFICIAL


def _write_predictions(out: Path, file: Path, views: list[str], distinct_share: float = 0) -> int:
    """As predict would, with its record of the questions. A share of the answers are sentences that never repeat."""
    corpus, rng, count = Built(str(out)), np.random.default_rng(0), 0
    with file.open("w") as lines:
        for part, view in product(corpus.parts, views):
            ids = corpus.rows(part, view, ["id"])["id"].to_pylist()
            words, is_distinct = (rng.zipf(1.5, len(ids)) % 3000).tolist(), rng.random(len(ids)) < distinct_share
            for row_id, word, distinct in zip(ids, words, is_distinct.tolist(), strict=True):
                answer = f"The thing in photo {count} is word {word}." if distinct else f"word {word}"
                lines.write(f'{{"id": "{row_id}", "view": "{view}", "answer": "{answer}"}}\n')
                count += 1
    record = {"splits": corpus.splits, "shards": corpus.checksums, "questions": questions_of(corpus)}
    write_provenance(file, Provenance(dataset=corpus.signature, **record))
    return count


def scoring(data: str) -> None:
    with TemporaryDirectory() as name, checked_out(RELEASE) as release:
        out, file = Path(name, "out"), Path(name, "predictions.jsonl")
        write_scorable(out, {"val": OFFICIAL["val"].questions}, format_version=1)
        count = _write_predictions(out, file, ["joint"])
        command = [*VQAGEN, "score", out, file, "--json"]
        ours = run_measured(command)
        with chdir(release):
            peer = run_measured(command)
        print_ratio(f"Scoring {count:,} predictions", ours.seconds, RELEASE, peer.seconds)
        print_ratio("Its memory", ours.driver_mb / 1000, RELEASE, peer.driver_mb / 1000, "GB")


def scoring_all_views(data: str) -> None:
    """A little more than four views of VQA v2's train and val, which is past what the first release can read."""
    with TemporaryDirectory() as name:
        out, file = Path(name, "out"), Path(name, "predictions.jsonl")
        write_scorable(out, {"train": 465_000, "val": 225_000})
        for share in (0, 0.25):
            count = _write_predictions(out, file, list(VIEWS), share)
            usage = run_measured([*VQAGEN, "score", out, file, "--json"])
            what = f"{count:,} predictions in {file.stat().st_size / 1e9:.1f} GB, {share:.0%} of them unique sentences"
            print(f"Scoring {what}: {usage.seconds:.0f} s, {usage.driver_mb:,.0f} MB", flush=True)


def training_steps(data: str) -> None:
    """Steps alternate between the methods. MANGO's time includes its share of retraining the generators."""
    from accelerate import Accelerator

    from vqagen.dataset.corpus import Subset
    from vqagen.dataset.opening import open_corpus
    from vqagen.training.data import TrainingSet
    from vqagen.training.settings import TrainSettings
    from vqagen.training.trainer import Trainer

    rows = TrainingSet(Subset(open_corpus(f"vqa_v2={data}"), "train"), ["clean"], 0, 10**9)
    for model in ("relnet", "vilt"):
        settings = {method: TrainSettings(model=model, method=method) for method in ("standard", "pgd", "mango")}
        runs = {method: Trainer(rows, each, Accelerator(), None) for method, each in settings.items()}
        times = [
            {method: cpu_seconds(lambda r=run, s=step: r.step(s))[0] for method, run in runs.items()}
            for step in range(60)
        ]
        plain, pgd, mango = (1000 * median(each[method] for each in times[20:]) for method in runs)
        interval = settings["mango"].retrain_every
        mango += 1000 * cpu_seconds(lambda r=runs["mango"], s=interval: r.method.after_step(s))[0] / interval
        print_ratio(f"A MANGO step of {model} (a plain one: {plain:.0f} ms)", mango, "PGD, three ascents", pgd, "ms")
