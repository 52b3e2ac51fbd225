"""The guard's labelled pairs, split by question so that no question is on two sides."""

import argparse
import json
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from scripts.vqa_questions import question_text, read_rows, vqa_questions
from vqagen.core.hashing import derive_seed, digest
from vqagen.core.text import tidy, wording

DATA = Path(__file__).with_name("data")
KEEP, UNSURE, DRIFT = "keep", "unsure", "drift"
_TUNING_ONE_IN = 14


class Pair(NamedTuple):
    original: str
    rewrite: str
    label: str
    """KEEP, UNSURE, one of the guard's reasons, or DRIFT where nobody named the reason."""
    kind: str
    origin: str
    """The name of the file that it came from."""
    domain: str = "photos"
    second_label: str | None = None
    """Test pairs are labelled again, blind."""


class Corpus(NamedTuple):
    train: list[Pair]
    tuning: list[Pair]
    test: list[Pair]
    spare_questions: list[str]
    """Real questions that may be trained on."""


def pair_key(original: str, rewrite: str) -> str:
    return digest(wording(original), wording(rewrite))[:12]


def _written_pairs(part: str, vqa: dict[str, str]) -> Iterator[Pair]:
    for path in sorted((DATA / part).glob("*.tsv")):
        for row in read_rows(path):
            yield Pair(
                original=tidy(question_text(row["question"], vqa)),
                rewrite=tidy(row["rewrite"]),
                label=row["label"],
                kind=row["kind"],
                origin=path.stem,
                domain=row["domain"],
                second_label=row.get("second_label"),
            )


def _chatgpt_pairs(part: str, files: list[Path]) -> Iterator[Pair]:
    """These rewrites are not ours to ship, so the labels name them by a hash."""
    labels = {row["pair"]: row for row in read_rows(DATA / f"chatgpt_{part}_labels.tsv")}
    for path in files:
        for record in map(json.loads, path.read_text(encoding="utf-8").splitlines()):
            original, rewrite = tidy(record["original"]), tidy(record["rewrite"])
            if row := labels.pop(pair_key(original, rewrite), None):
                yield Pair(original, rewrite, row["label"], "chatgpt", "chatgpt", second_label=row.get("second_label"))
    if labels:
        raise SystemExit(f"{len(labels)} labelled ChatGPT rewrites are in none of the --chatgpt files.")


def _is_for_tuning(question: str) -> bool:
    return derive_seed(wording(question)) % _TUNING_ONE_IN == 0


def read_corpus(vqa_folder: Path, chatgpt_files: list[Path]) -> Corpus:
    train_questions = vqa_questions(vqa_folder, "train")
    vqa = train_questions | vqa_questions(vqa_folder, "val")
    test = [*_written_pairs("test", vqa), *_chatgpt_pairs("test", chatgpt_files)]
    held_out = {wording(pair.original) for pair in test}
    others = [*_written_pairs("train", vqa), *_chatgpt_pairs("train", chatgpt_files)]
    usable = [pair for pair in others if pair.label != UNSURE and wording(pair.original) not in held_out]
    questions = sorted(set(map(tidy, train_questions.values())))
    return Corpus(
        train=[pair for pair in usable if not _is_for_tuning(pair.original)],
        tuning=[pair for pair in usable if _is_for_tuning(pair.original)],
        test=test,
        spare_questions=[text for text in questions if wording(text) not in held_out and not _is_for_tuning(text)],
    )


def add_corpus_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--vqa", type=Path, required=True, help="the folder of VQA v2's train and val question files")
    parser.add_argument(
        "--chatgpt",
        type=Path,
        nargs="+",
        required=True,
        help="VQA-GEN's rewrites, as JSON lines of original and rewrite",
    )
