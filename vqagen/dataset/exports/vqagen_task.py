"""The functions of an exported lmms-eval task. This file is copied beside it, and imports nothing from vqagen."""

import json
from pathlib import Path
from runpy import run_path
from typing import Any

_answer_key = run_path(str(Path(__file__).with_name("vqagen_accuracy.py")))["answer_key"]


def doc_to_visual(doc: dict[str, Any]) -> list[Any]:
    return [doc["image"].convert("RGB")]


def doc_to_text(doc: dict[str, Any], lmms_eval_specific_kwargs: dict[str, str] | None = None) -> str:
    prompts = lmms_eval_specific_kwargs or {}
    return prompts.get("pre_prompt", "") + doc["question"] + prompts.get("post_prompt", "")


def process_results(doc: dict[str, Any], results: list[str]) -> dict[str, Any]:
    score = doc["answers"] and _answer_key(doc["answers"], "lmms-eval", doc["answer"]).score(results[0])
    prediction = {"id": doc["id"], "view": doc["view"], "split": doc["split"], "answer": results[0]}
    return {"accuracy": score, "predictions": prediction}


def mean_accuracy(scores: list[float | None]) -> float | None:
    labelled = [score for score in scores if score is not None]
    return 100 * sum(labelled) / len(labelled) if labelled else None


def save_predictions(predictions: list[dict[str, str]], args: Any) -> int:
    """Writes a file for `vqagen score`, and returns how many lines it has."""
    folder = Path(args.output_path or ".")
    folder.mkdir(parents=True, exist_ok=True)
    name = f"vqagen_{predictions[0]['view']}_{predictions[0]['split']}.jsonl"
    (folder / name).write_text("".join(json.dumps(line) + "\n" for line in predictions), encoding="utf-8")
    return len(predictions)
