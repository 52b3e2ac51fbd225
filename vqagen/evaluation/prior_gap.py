"""How much better a model does under the priors that it was trained on than under changed ones."""

import numpy as np

from vqagen.core.metrics.priors import CHANGED, SAME, kind_of
from vqagen.evaluation.exam import Exam
from vqagen.evaluation.intervals import Bootstrap, each_question_once
from vqagen.evaluation.marking import Paper
from vqagen.evaluation.report import PriorGap
from vqagen.evaluation.robustness import VIEW_ORDER


def prior_gaps(exam: Exam, paper: Paper, bootstrap: Bootstrap) -> dict[str, PriorGap] | None:
    """By view. It takes predictions for val and test."""
    if not exam.corpus.has_changed_priors or not {SAME, CHANGED} <= set(exam.splits):
        return None
    asked = exam.questions.select(["question", "question_type"]).to_pylist()
    _, kinds = np.unique([kind_of(each["question"], each["question_type"]) for each in asked], return_inverse=True)
    splits = np.array(exam.questions["split"].to_pylist())
    gaps = {}
    for view in (view for view in VIEW_ORDER if view in paper.marks):
        # A new label is not drawn from its split's priors: a negation's is the opposite.
        kept = exam.rows[view].keeps_label
        question, score = exam.rows[view].question[kept], paper.marks[view].score[kept]
        if not kept.any():
            continue
        same, changed = (each_question_once(question) * (splits[question] == split) for split in (SAME, CHANGED))
        # The two splits have other mixes of question types, and some types are harder. So val is given the mix of test.
        kind = kinds[question]
        same_totals, changed_totals = np.bincount(kind, same), np.bincount(kind, changed)
        changed = changed * (same_totals[kind] > 0)
        same = (
            same * np.divide(changed_totals, same_totals, out=np.zeros_like(same_totals), where=same_totals > 0)[kind]
        )
        if changed.any():
            gaps[view] = PriorGap(
                val_questions=len(np.unique(question[same > 0])),
                test_questions=round(changed.sum()),
                same_priors=bootstrap.percentage(score, question, same),
                changed_priors=bootstrap.percentage(score, question, changed),
                gap=bootstrap.difference(score, question, same, changed),
            )
    return gaps or None
