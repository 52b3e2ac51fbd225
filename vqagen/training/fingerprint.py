"""Digests of what a training run reads, beyond its settings."""

from pathlib import Path

from vqagen.core.hashing import digest, file_digest
from vqagen.core.paths import is_trained_model
from vqagen.dataset.corpus import Corpus
from vqagen.evaluation.provenance import Asked, questions_of
from vqagen.models.hub import find_model
from vqagen.training import checkpoint
from vqagen.training.settings import TrainSettings
from vqagen.training.trained_model import outside_digests


def input_digests(corpus: Corpus, settings: TrainSettings) -> dict[str, str]:
    digests = _data_digests(corpus) | outside_digests(settings.model, settings.features)
    base = settings.model if settings.is_generative else None
    for name, folder in (("init", settings.init), ("backbone", settings.backbone), ("base", base)):
        if folder and is_trained_model(folder) and Path(folder, checkpoint.STATE).is_file():
            digests[f"the {name} model"] = file_digest(Path(folder, checkpoint.STATE))
        elif folder and Path(folder, "config.json").is_file():
            digests[f"the {name} model"] = find_model(folder).revision
    return digests


def _data_digests(corpus: Corpus) -> dict[str, str]:
    if corpus.checksums:
        shards = [corpus.checksums[part] + corpus.exclusion_digests.get(part, "") for part in corpus.parts]
        return {"a shard": digest(shards)}
    asked = [Asked.parse(text) for questions in questions_of(corpus).values() for text in questions.values()]
    return {
        "a question or its place": digest([each.words for each in asked]),
        "a photo": digest([each.photo for each in asked]),
        "a label": digest([each.label for each in asked]),
    }
