"""The report of `vqagen analyze`, as it is printed in JSON. docs/analysis.md defines each figure."""

from typing import NotRequired, TypedDict

from vqagen.checks.strength import StrengthReport
from vqagen.dataset.manifest import Acceptance

ByKind = dict[str, float | None]
"""By kind of feature."""


class Tested(TypedDict):
    mmd: float
    p: float


class MMD(TypedDict):
    mmd: ByKind
    mmd_p: ByKind


class Fidelity(TypedDict, total=False):
    """By Inception-v3 under the published names, or by another model under the plain ones."""

    fid: float | None
    kid: float | None
    inception_score: float
    clean_inception_score: float
    frechet_distance: float | None
    kernel_distance: float | None
    classifier_score: float
    clean_classifier_score: float


class Overlap(TypedDict):
    bleu: dict[str, float]
    meteor: float | None
    length: dict[str, float]
    vocabulary: dict[str, int]


class ImageFigures(MMD, Fidelity):
    images: int


class QuestionFigures(MMD, Overlap):
    questions: int


class Diversity(TypedDict):
    rewrites_per_question: float | None
    within_question: float | None
    between_personas: float | None
    persona_pairs: dict[str, dict[str, float]]


class MMDMethod(TypedDict):
    kernel: str
    bandwidths: ByKind
    permutations: int


Gaps = dict[str, dict[str, dict[str, Tested | None]]]
"""By kind of feature, and by two datasets."""


class Analysis(ImageFigures, QuestionFigures):
    dataset: str
    rows: int
    seed: int
    diversity: Diversity
    by_image_shift: dict[str, ImageFigures]
    by_severity: dict[str, ImageFigures]
    by_question_shift: dict[str, QuestionFigures]
    strength: StrengthReport
    acceptance: dict[str, Acceptance]
    models: dict[str, str | None]
    method: MMDMethod
    not_computed: dict[str, str]
    gaps: NotRequired[Gaps]
