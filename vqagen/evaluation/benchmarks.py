"""The measures of the nine robustness benchmarks that MANGO uses, from clean predictions."""

from collections.abc import Callable, Mapping
from math import comb
from typing import Any

import numpy as np

from vqagen.core.errors import InputError
from vqagen.core.metrics.accuracy import Mode, answer_key, normalized
from vqagen.core.metrics.edits import falls_by_one, is_no_number
from vqagen.evaluation.exam import Exam
from vqagen.evaluation.intervals import percent
from vqagen.evaluation.marking import Paper
from vqagen.evaluation.report import Figures
from vqagen.evaluation.rows import MISSING

CONSENSUS_SIZES = (1, 2, 3, 4)
LOWER_IS_BETTER = ("iv_vqa", "cv_vqa")


def _share(flags: Any) -> float | None:
    return percent(np.mean(flags)) if len(flags) else None


def consensus(group: np.ndarray, correct: np.ndarray) -> Figures:
    """CS(k): the share of a group's subsets of size k that are all correct. Groups of under four are left out."""
    counts = zip(np.bincount(group).tolist(), np.bincount(group, correct).astype(int).tolist(), strict=True)
    groups = [(size, right) for size, right in counts if size >= max(CONSENSUS_SIZES)]
    scores = {f"cs_{k}": _share([comb(right, k) / comb(size, k) for size, right in groups]) for k in CONSENSUS_SIZES}
    return scores | {"groups": len(groups)}


class _Answers:
    def __init__(self, exam: Exam, paper: Paper, mode: Mode) -> None:
        self.exam, self.paper, self.mode = exam, paper, mode
        self.answer, self.score = paper.marks["clean"].answer, paper.marks["clean"].score
        self.texts = [None if code == MISSING else paper.replies.text(code) for code in self.answer.tolist()]

    def linked(self, key: str) -> tuple[np.ndarray, np.ndarray]:
        """The questions whose metadata names another by `key`, and those others."""
        places = {name: place for place, name in enumerate(self.exam.questions["id"].to_pylist())}
        links = [(at, places[notes[key]]) for at, notes in enumerate(self.exam.metadata) if notes.get(key) in places]
        return tuple(np.array(links, int).reshape(-1, 2).T)  # type: ignore[return-value]

    def where(self, key: str, *values: Any) -> np.ndarray:
        return np.array([notes.get(key) in values for notes in self.exam.metadata])


def _accuracy(given: _Answers) -> Figures:
    return {"headline": _share(given.score)}


def _gqa(given: _Answers) -> Figures:
    return {"headline": _share(given.score[given.where("balanced", True, None)])}


def _gqa_ood(given: _Answers) -> Figures:
    head, tail = (_share(given.score[given.where("part", part)]) for part in ("head", "tail"))
    delta = percent((head - tail) / tail) if head is not None and tail else None
    return {"headline": _share(given.score), "all": _share(given.score), "head": head, "tail": tail, "delta": delta}


def _rephrasings(given: _Answers) -> Figures:
    group_ids = np.array([notes["group"] for notes in given.exam.metadata])
    _, group = np.unique(group_ids, return_inverse=True)
    original = group_ids == given.exam.questions["id"].to_numpy()
    parts = {"original": _share(given.score[original]), "rephrased": _share(given.score[~original])}
    return _accuracy(given) | parts | consensus(group, given.score > 0)


def _introspect(given: _Answers) -> Figures:
    """Correct means giving the top answer. Each pair of main and sub-question counts, repeats too."""
    tops = zip(given.exam.questions["answer"].to_pylist(), given.texts, strict=True)
    right = np.array([text is not None and answer_key([top], given.mode).score(text) > 0 for top, text in tops])
    subs, mains = given.linked("main_question_id")
    main, sub = right[mains], right[subs]
    wordings = given.exam.questions.select(["question", "answer"]).take(subs).to_pylist()
    distinct = list({(at, *row.values()): n for n, (at, row) in enumerate(zip(mains, wordings, strict=True))}.values())
    return {
        "headline": _share(main & sub),
        "main_right_sub_right": _share(main & sub),
        "main_right_sub_wrong": _share(main & ~sub),
        "main_wrong_sub_right": _share(~main & sub),
        "main_wrong_sub_wrong": _share(~main & ~sub),
        "sub_right_given_main_right": _share(sub[main]) or 0.0,
        "main_accuracy": _share(main),
        "both_right_without_repeats": _share((main & sub)[distinct]),
        "pairs": len(subs),
    }


def _flips(given: _Answers, flipped: Callable[[str, str], bool]) -> Figures:
    """A missing prediction is a flip, so that leaving one out cannot help."""
    edits, originals = given.linked("original_question_id")
    pairs = [(given.texts[before], given.texts[after]) for before, after in zip(originals, edits, strict=True)]
    flips = np.array([before is None or after is None or flipped(before, after) for before, after in pairs], bool)
    before, after = given.score[originals] > 0, given.score[edits] > 0
    kinds = {"p2n": before & ~after, "n2p": ~before & after, "n2n": ~before & ~after, "p2p": before & after}
    figures = {"headline": _share(flips), "flips": _share(flips)} | {k: _share(flips & v) for k, v in kinds.items()}
    return figures | {"edited_accuracy": _share(given.score[edits]), "pairs": len(edits)}


def _invariant(given: _Answers) -> Figures:
    return _flips(given, lambda before, after: normalized(before) != normalized(after))


def _covariant(given: _Answers) -> Figures:
    """As in the authors' scorer, an edited prediction that is no number is no flip. `not_a_number` says how many."""
    edits, _ = given.linked("original_question_id")
    figures = _flips(given, lambda before, after: not is_no_number(after) and not falls_by_one(before, after))
    return figures | {"not_a_number": _share([is_no_number(given.texts[at]) for at in edits])}


BENCHMARKS: dict[str, Callable[[_Answers], Figures]] = {
    "vqa_rephrasings": _rephrasings,
    "vqa_lol_compose": _accuracy,
    "vqa_lol_supplement": _accuracy,
    "vqa_introspect": _introspect,
    "gqa": _gqa,
    "iv_vqa": _invariant,
    "cv_vqa": _covariant,
    "vqa_cp_v2": _accuracy,
    "gqa_ood": _gqa_ood,
    "vqa_v2": _accuracy,
}


def benchmark_figures(exam: Exam, paper: Paper, mode: Mode) -> dict[str, str | float | None] | None:
    name = exam.corpus.source_name
    if name not in BENCHMARKS or "clean" not in paper.marks:
        return None
    return {"name": name, **BENCHMARKS[name](_Answers(exam, paper, mode))}


def meta_average(headlines: Mapping[str, float]) -> float:
    if lacking := [name for name in BENCHMARKS if headlines.get(name) is None]:
        raise InputError(f"Meta-Ave needs all ten scores, and lacks {', '.join(lacking)}.")
    signed = [-headlines[name] if name in LOWER_IS_BETTER else headlines[name] for name in BENCHMARKS]
    return sum(signed) / len(signed)
