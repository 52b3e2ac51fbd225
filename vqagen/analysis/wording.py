"""How rewrites differ from their source and from each other."""

import warnings
from collections import defaultdict
from itertools import combinations
from statistics import fmean

from nltk import wordpunct_tokenize
from nltk.corpus import wordnet
from nltk.translate.bleu_score import corpus_bleu
from nltk.translate.meteor_score import single_meteor_score

from vqagen.analysis.report import Diversity, Overlap
from vqagen.checks.order import Pairs
from vqagen.core.text import tidy, words
from vqagen.dataset.schema import Row

NO_WORDNET = "METEOR needs WordNet. Get it with: python -m nltk.downloader wordnet"


def tokens(text: str) -> list[str]:
    return wordpunct_tokenize(tidy(text).lower())


def bleu(pairs: Pairs) -> dict[str, float]:
    """Over the corpus, cumulative and unsmoothed."""
    references, hypotheses = [[tokens(source)] for source, _ in pairs], [tokens(rewrite) for _, rewrite in pairs]
    with warnings.catch_warnings(action="ignore"):
        scores = corpus_bleu(references, hypotheses, [(1 / n,) * n for n in range(1, 5)])
    return {str(n): round(float(score), 6) for n, score in enumerate(scores, 1)}


def has_wordnet() -> bool:
    try:
        wordnet.ensure_loaded()
    except LookupError:
        return False
    return True


def meteor(pairs: Pairs) -> float:
    return round(fmean(single_meteor_score(tokens(source), tokens(rewrite)) for source, rewrite in pairs), 6)


def overlap(pairs: Pairs, with_meteor: bool) -> Overlap:
    sides = dict(zip(("clean", "shifted"), zip(*pairs, strict=True), strict=True))
    return {
        "bleu": bleu(pairs),
        "meteor": meteor(pairs) if with_meteor else None,
        "length": {side: round(fmean(len(words(text)) for text in texts), 2) for side, texts in sides.items()},
        "vocabulary": {side: len({word for text in texts for word in words(text)}) for side, texts in sides.items()},
    }


def diversity(rewrites: list[Row]) -> Diversity:
    """Mean Jaccard distance between the words of two rewrites of one question: 0 if the same, 1 if none is shared."""
    by_question = defaultdict(list)
    for row in rewrites:
        by_question[row["question_id"]].append((row, set(words(row["question"]))))
    within, between = [], defaultdict(list)
    for group in by_question.values():
        distances = []
        for (one, some), (other, others) in combinations(group, 2):
            distances.append(1 - len(some & others) / len(some | others))
            if one["question_family"] == other["question_family"] == "persona":
                between[tuple(sorted([one["question_shift"], other["question_shift"]]))].append(distances[-1])
        within += [fmean(distances)] if distances else []
    matrix: dict[str, dict[str, float]] = defaultdict(dict)
    for (first, second), distances in sorted(between.items()):
        matrix[first][second] = matrix[second][first] = round(fmean(distances), 4)
    return {
        "rewrites_per_question": round(len(rewrites) / len(by_question), 2) if rewrites else None,
        "within_question": round(fmean(within), 4) if within else None,
        "between_personas": round(fmean(map(fmean, between.values())), 4) if between else None,
        "persona_pairs": dict(matrix),
    }
