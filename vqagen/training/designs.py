"""The experiments of VQA-GEN and MANGO: what each trains on, and what it is tested on."""

from collections.abc import Callable
from typing import Any, NamedTuple

from vqagen.core.errors import InputError
from vqagen.dataset.built import Built
from vqagen.dataset.corpus import Corpus, Subset
from vqagen.dataset.opening import open_corpus
from vqagen.dataset.row_filter import RowFilter
from vqagen.evaluation.robustness import VIEW_ORDER


class LabelledView(NamedTuple):
    label: str
    corpus: Corpus
    view: str


class Arm(NamedTuple):
    label: str
    training: LabelledView
    tests: list[LabelledView]
    settings: dict[str, Any]


def training_split(corpus: Corpus) -> Corpus:
    if "train" not in corpus.splits and len(corpus.splits) > 1:
        raise InputError(f"{corpus.name} has no train split. Choose one of {', '.join(corpus.splits)}.")
    return Subset(corpus, "train" if "train" in corpus.splits else corpus.splits[0])


def _held_out_split(corpus: Corpus) -> Corpus:
    """val if there is one, since test splits often lack answers."""
    others = sorted(set(corpus.splits) - {"train"}, key=lambda split: (not split.startswith("val"), split))
    if not others:
        raise InputError(f"{corpus.name} has only a train split, and an experiment needs another to test on.")
    return Subset(corpus, others[0])


def _both_splits(spec: str) -> tuple[Corpus, Corpus]:
    corpus = open_corpus(spec)
    if "train" not in corpus.splits:
        raise InputError(f"{spec} has no train split. To test on it only, give it with --test.")
    return training_split(corpus), _held_out_split(corpus)


def _whole_view(corpus: Corpus) -> LabelledView:
    return LabelledView(corpus.name, corpus, "joint" if "joint" in corpus.views else "clean")


def further_tests(specs: list[str]) -> list[LabelledView]:
    corpora = map(open_corpus, specs)
    return [_whole_view(corpus if len(corpus.splits) == 1 else _held_out_split(corpus)) for corpus in corpora]


def _on_clean(spec: str, variants: dict[str, dict[str, Any]]) -> list[Arm]:
    training, test = _both_splits(spec)
    tests = [LabelledView(view, test, view) for view in VIEW_ORDER if view in test.views]
    return [
        Arm(label, LabelledView("clean", training, "clean"), tests, settings) for label, settings in variants.items()
    ]


def _shifts(specs: list[str]) -> list[Arm]:
    return _on_clean(specs[0], {"trained clean": {}})


def _methods(specs: list[str]) -> list[Arm]:
    standard, *robust = _on_clean(
        specs[0], {name: {"method": name} for name in ("standard", "gaussian", "pgd", "mango")}
    )
    on_shifted = standard._replace(label="standard, shifted data", training=standard.training._replace(view="joint"))
    return [standard, *([on_shifted] if "joint" in standard.training.corpus.views else []), *robust]


def _ablation(specs: list[str]) -> list[Arm]:
    kinds: dict[str, dict[str, Any]] = {
        "Gaussian": {"method": "gaussian"},
        "adversarial": {"method": "mango", "image_mask": 0, "text_mask": 0},
        "MANGO": {"method": "mango"},
    }
    one_side = {
        f"{side}, {kind}": {"noise": side, **values} for side in ("image", "text") for kind, values in kinds.items()
    }
    return _on_clean(
        specs[0], {"none": {"method": "standard"}, **one_side, "both, MANGO": {"method": "mango", "noise": "both"}}
    )


def _components(specs: list[str]) -> list[Arm]:
    variants: dict[str, dict[str, Any]] = {
        "MANGO": {"method": "mango"},
        "no KL": {"method": "mango", "kl": False},
        "no retraining": {"method": "mango", "retrain_every": 0},
        "one-layer generator": {"method": "mango", "generator_layers": 1},
        "PGD with masking": {"method": "pgd", "pgd_masking": True},
    }
    return _on_clean(specs[0], variants)


def _transfer(specs: list[str]) -> list[Arm]:
    splits = {spec: _both_splits(spec) for spec in specs}
    names = [training.name for training, _ in splits.values()]
    labels = [name if names.count(name) == 1 else spec for name, spec in zip(names, splits, strict=True)]
    tests = [_whole_view(test)._replace(label=label) for label, (_, test) in zip(labels, splits.values(), strict=True)]
    return [
        Arm(label, _whole_view(training), tests, {})
        for label, (training, _) in zip(labels, splits.values(), strict=True)
    ]


def _splits(specs: list[str]) -> list[Arm]:
    manifest = Built(specs[0]).manifest
    if manifest["recipe"]["protocol"] != "unseen":
        raise InputError(f"{specs[0]} has the same shifts in every split. Build it with --protocol unseen.")
    images, questions = ("corruption", "style"), ("translation", "persona")
    choices = [("image", RowFilter([family])) for family in images]
    choices += [("question", RowFilter(None, [family])) for family in questions]
    choices += [("joint", RowFilter([image], [question])) for image in images for question in questions]
    both, arms = _both_splits(specs[0]), []
    for view, wanted in choices:
        label = " + ".join([*(wanted.image_shifts or ()), *(wanted.question_shifts or ())])
        training, test = (LabelledView("held-back shifts", Subset(corpus, None, wanted), view) for corpus in both)
        if not all(any(each.corpus.size(part, view) for part in each.corpus.parts) for each in (training, test)):
            raise InputError(f"{specs[0]} lacks {label} rows in a split. This experiment needs all four families.")
        arms.append(Arm(label.replace("translation", "translation (seen)"), training, [test], {}))
    return arms


DESIGNS: dict[str, Callable[[list[str]], list[Arm]]] = {
    "shifts": _shifts,
    "transfer": _transfer,
    "splits": _splits,
    "methods": _methods,
    "ablation": _ablation,
    "components": _components,
}
COMPARISONS = ("methods", "ablation", "components")
"""Their arms have the same tests, and each is compared with the first."""
