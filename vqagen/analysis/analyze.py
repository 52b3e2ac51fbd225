"""Every measure of shift, overall and for each shift, and the gaps between datasets."""

from collections.abc import Callable
from itertools import combinations
from typing import TypeVar

import numpy as np

from vqagen.analysis import fidelity, wording
from vqagen.analysis.features import Extractor, image_extractor, inception_extractor, text_extractor
from vqagen.analysis.mmd import PERMUTATIONS, median_distance, paired_mmd, two_sample_mmd
from vqagen.analysis.report import MMD, Analysis, Fidelity, Gaps, ImageFigures, QuestionFigures, Tested
from vqagen.analysis.sample import KINDS, Sample
from vqagen.core.errors import InputError
from vqagen.core.records import NONE
from vqagen.core.settings import AnalysisSettings
from vqagen.dataset.built import Built
from vqagen.dataset.corpus import Corpus
from vqagen.dataset.strength import dataset_strength

KERNEL = "exp(-d^2 / 2s^2), where s is the median distance between clean features"
_LEAST_DEVIATION = 0.25

T = TypeVar("T")


def _extractors(settings: AnalysisSettings, not_computed: dict[str, str]) -> dict[str, Extractor]:
    wanted: dict[str, tuple[Callable[[str], Extractor], str | None, str, str]] = {
        "image": (image_extractor, settings.image_model, "image MMD", "image_model=NAME_OR_FOLDER"),
        "text": (text_extractor, settings.text_model, "semantic question MMD", "text_model=NAME_OR_FOLDER"),
        "inception": (inception_extractor, settings.inception, "FID, KID and Inception Score", "inception=published"),
    }
    found = {}
    for role, (make, spec, measures, fix) in wanted.items():
        try:
            if spec is None:
                raise InputError("The recipe names no model for it.")
            found[role] = make(spec)
        except InputError as problem:
            not_computed[measures] = f"{problem} Use --set analysis.{fix}" + (
                ", or =FILE." if role == "inception" else "."
            )
    return found


class _Measures:
    def __init__(self, sample: Sample, seed: int, with_meteor: bool) -> None:
        self._sample, self._seed, self._with_meteor = sample, seed, with_meteor
        self._photo = sample.column("image_id")
        # Counts of words and of characters would drown the other syntactic features.
        spread = np.maximum(sample.clean["question_syntactic"].std(0), _LEAST_DEVIATION)
        self._scales = {kind: spread if kind == "question_syntactic" else 1 for kind in KINDS if kind in sample.clean}
        self.bandwidths = {kind: median_distance(sample.clean[kind] / scale) for kind, scale in self._scales.items()}
        self._fidelity_model = next((p for p in ("inception", "image") if f"{p}_high" in sample.clean), None)

    def _mmd(self, side: str, at: np.ndarray) -> MMD:
        figures = MMD(mmd={}, mmd_p={})
        for kind in (kind for kind in KINDS if kind.startswith(side)):
            tested = None
            if bandwidth := self.bandwidths.get(kind):
                clean = self._sample.clean[kind][at] / self._scales[kind]
                shifted = self._sample.shifted[kind][at] / self._scales[kind]
                tested = paired_mmd(clean, shifted, self._photo[at], bandwidth, self._seed)
            figures["mmd"][kind] = tested["mmd"] if tested else None
            figures["mmd_p"][kind] = tested["p"] if tested else None
        return figures

    def _fidelity(self, at: np.ndarray, overall: bool) -> Fidelity:
        if not (model := self._fidelity_model):
            return Fidelity()
        _, firsts = np.unique(self._photo[at], return_index=True)
        each_photo = at[firsts]
        clean, shifted = self._sample.clean[f"{model}_high"][each_photo], self._sample.shifted[f"{model}_high"][at]
        distance = fidelity.kernel_distance(clean, shifted)
        score = fidelity.classifier_score(self._sample.shifted[f"{model}_logits"][at])
        is_inception = model == "inception"
        figures = (
            Fidelity(kid=distance, inception_score=score)
            if is_inception
            else Fidelity(kernel_distance=distance, classifier_score=score)
        )
        if overall:
            clean_score = fidelity.classifier_score(self._sample.clean[f"{model}_logits"][each_photo])
            figures["fid" if is_inception else "frechet_distance"] = fidelity.frechet_distance(clean, shifted)
            figures["clean_inception_score" if is_inception else "clean_classifier_score"] = clean_score
        return figures

    def images(self, at: np.ndarray, overall: bool = False) -> ImageFigures:
        return {"images": len(at), **self._mmd("image", at), **self._fidelity(at, overall)}

    def questions(self, at: np.ndarray) -> QuestionFigures:
        rows = [self._sample.rows[n] for n in at]
        # A question with a new label is no rewording, so it is not mixed in with those that are.
        reworded = [row for row in rows if row["relabelled_by"] != "question"] or rows
        pairs = [(row["source_question"], row["question"]) for row in reworded]
        return {"questions": len(at), **self._mmd("question", at), **wording.overlap(pairs, self._with_meteor)}

    def gap(self, one: Sample, other: Sample, kind: str) -> Tested | None:
        """One row a photo, so that each side is an independent sample."""
        if not (bandwidth := self.bandwidths.get(kind)):
            return None
        first, second = (
            each.shifted[kind][_one_per_photo(each, self._seed)] / self._scales[kind] for each in (one, other)
        )
        return two_sample_mmd(first, second, bandwidth, self._seed)


def _one_per_photo(sample: Sample, seed: int) -> np.ndarray:
    order = np.random.default_rng(seed).permutation(len(sample.rows))
    _, firsts = np.unique(sample.column("image_id")[order], return_index=True)
    return order[firsts]


def _shifted(sample: Sample, side: str, *columns: str) -> np.ndarray:
    """Each distinct sample of one side, leaving out the unshifted ones unless all are."""
    at = sample.distinct(*columns, f"{side}_shift")
    shifted = at[sample.column(f"{side}_shift")[at] != NONE]
    return shifted if len(shifted) else at


def _by(sample: Sample, column: str, at: np.ndarray, measure: Callable[[np.ndarray], T]) -> dict[str, T]:
    values = sample.column(column)[at]
    return {name: measure(at[values == name]) for name in sorted(set(values.tolist()) - {NONE, "None"})}


def analyze(corpus: Built, settings: AnalysisSettings, size: int, seed: int, against: list[Corpus]) -> Analysis:
    not_computed: dict[str, str] = {}
    extractors = _extractors(settings, not_computed)
    if not wording.has_wordnet():
        not_computed["METEOR"] = wording.NO_WORDNET
    sample = Sample(corpus, size, seed, extractors)
    measures = _Measures(sample, seed, "METEOR" not in not_computed)
    image_rows, question_rows = (
        _shifted(sample, "image", "image_id", "severity"),
        _shifted(sample, "question", "question_id"),
    )
    images, questions = measures.images(image_rows, overall=True), measures.questions(question_rows)
    mmd = images["mmd"] | questions["mmd"]
    if lacking := [kind for kind in measures.bandwidths if mmd[kind] is None]:
        not_computed[f"MMD of {', '.join(lacking)}"] = "It needs at least two different photos and questions."
    names = {role: extractor.name for role, extractor in extractors.items()}
    report: Analysis = {
        "dataset": corpus.name,
        "rows": len(sample.rows),
        "seed": seed,
        **images,
        **questions,
        "mmd": mmd,
        "mmd_p": images["mmd_p"] | questions["mmd_p"],
        "diversity": wording.diversity(sample.all_rewrites() if "question" in corpus.views else []),
        "by_image_shift": _by(sample, "image_shift", image_rows, measures.images),
        "by_severity": _by(sample, "severity", image_rows, measures.images),
        "by_question_shift": _by(sample, "question_shift", question_rows, measures.questions),
        "strength": dataset_strength(corpus.dataset, corpus.manifest),
        "acceptance": corpus.manifest.get("acceptance", {}),
        "models": {**names, "fidelity": names.get("inception", names.get("image"))},
        "method": {"kernel": KERNEL, "bandwidths": measures.bandwidths, "permutations": PERMUTATIONS},
        "not_computed": not_computed,
    }
    if against:
        for_mmd = {role: extractor for role, extractor in extractors.items() if role != "inception"}
        report["gaps"] = _gaps(measures, [sample, *(Sample(other, size, seed, for_mmd) for other in against)])
    return report


def _gaps(measures: _Measures, samples: list[Sample]) -> Gaps:
    names = [sample.corpus.name for sample in samples]
    names = [name if names.count(name) == 1 else f"{name} ({number})" for number, name in enumerate(names, 1)]
    gaps: Gaps = {kind: {name: {} for name in names} for kind in KINDS}
    for kind in KINDS:
        for (first, one), (second, other) in combinations(zip(names, samples, strict=True), 2):
            gaps[kind][first][second] = gaps[kind][second][first] = measures.gap(one, other, kind)
    return gaps
