"""The functions of an exported lmms-eval task. This file is copied beside it, and imports nothing from vqagen."""

import json
import sys
from importlib import import_module
from importlib.util import module_from_spec, spec_from_file_location
from pathlib import Path
from typing import Any


def _copied_module(name: str) -> Any:
    """From the package beside this file, which is on no import path."""
    package = f"vqagen_metrics_{abs(hash(__file__))}"
    if package not in sys.modules:
        spec = spec_from_file_location(package, Path(__file__).with_name("vqagen_metrics") / "__init__.py")
        assert spec is not None
        sys.modules[package] = module_from_spec(spec)
    return import_module(f"{package}.{name}")


_keys, _posing, _replies, _yes_no = map(_copied_module, ("keys", "posing", "replies", "yes_no"))


def doc_to_visual(doc: dict[str, Any]) -> list[Any]:
    return [doc["image"].convert("RGB")]


def doc_to_text(doc: dict[str, Any], lmms_eval_specific_kwargs: dict[str, str] | None = None) -> str:
    prompts = lmms_eval_specific_kwargs or {}
    choices = doc["choices"] and _posing.rotated(doc["choices"], doc["rotation"] or 0)
    ending = prompts.get("option_post_prompt" if choices else "post_prompt", "")
    return prompts.get("pre_prompt", "") + _posing.posed(doc["question"], choices, doc["context"]) + ending


def process_results(doc: dict[str, Any], results: list[str]) -> dict[str, Any]:
    answer = _replies.read_reply(results[0])
    reply, score = answer.text, None
    if doc["answers"]:
        key = _keys.key_for(_keys.Scoring(doc["metric"], "lmms-eval"), doc["answer"], doc["answers"], doc["choices"])
        score = key.mark(reply, doc["rotation"] or 0).score
    prediction = {name: doc[name] for name in ("id", "view", "split", "vqagen_build")} | {"answer": reply}
    prediction |= {"raw": answer.raw} if answer.raw else {}
    figures: dict[str, Any] = {"accuracy": score, "predictions": prediction}
    if doc["rotation"] is not None:
        prediction["rotation"] = doc["rotation"]
        figures["accuracy"] = {"id": doc["id"], "score": score}
    if doc["metric"] == "pope":
        label = None if doc["choices"] else _yes_no.read_yes_or_no(doc["answer"] or "")
        figures["f1"] = figures["yes_share"] = {"said": _yes_no.read_yes_or_no(reply), "label": label}
    return figures


def mean_accuracy(scores: list[float | None]) -> float | None:
    labelled = [score for score in scores if score is not None]
    return 100 * sum(labelled) / len(labelled) if labelled else None


def circular_accuracy(results: list[dict[str, Any]]) -> float | None:
    """A row is right only if all its rotations are."""
    lowest: dict[str, float] = {}
    for result in results:
        if result["score"] is not None:
            lowest[result["id"]] = min(result["score"], lowest.get(result["id"], 1.0))
    return mean_accuracy(list(lowest.values()))


def _pope_shares(results: list[dict[str, Any]]) -> dict[str, float]:
    pairs = [(result["said"] == "yes", result["label"] == "yes") for result in results if result["label"]]
    counts = _yes_no.YesCounts(
        rows=len(pairs),
        said_yes=sum(said for said, _ in pairs),
        labelled_yes=sum(label for _, label in pairs),
        both=sum(said and label for said, label in pairs),
    )
    return counts.shares()


def pope_f1(results: list[dict[str, Any]]) -> float:
    return 100 * _pope_shares(results)["f1"]


def pope_yes_share(results: list[dict[str, Any]]) -> float:
    return 100 * _pope_shares(results)["yes_share"]


def save_predictions(predictions: list[dict[str, str]], args: Any) -> int:
    """Writes a file for `vqagen score`, and returns how many lines it has."""
    folder = Path(args.output_path or ".")
    folder.mkdir(parents=True, exist_ok=True)
    name = f"vqagen_{predictions[0]['view']}_{predictions[0]['split']}.jsonl"
    (folder / name).write_text("".join(json.dumps(line) + "\n" for line in predictions), encoding="utf-8")
    return len(predictions)
