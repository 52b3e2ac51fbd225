"""A model with its tokenizer and answers: made anew, started from a checkpoint, or read back from a folder."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import torch
from tokenizers import Tokenizer
from torch import Tensor

from vqagen.core.errors import InputError
from vqagen.core.paths import is_trained_model
from vqagen.core.user_code import python_object
from vqagen.models.answering.local import distinct_images
from vqagen.models.hub import find_model, load_model, load_tokenizer
from vqagen.training import checkpoint
from vqagen.training.inputs import MASK, PAD, Inputs, RegionFile, images_on, word_tokenizer
from vqagen.training.interface import Embedded, VQAModel
from vqagen.training.networks import MAC, Grid, RelationNetwork
from vqagen.training.settings import TrainSettings
from vqagen.training.transformer_models import LXMERT, FrozenGrid, ViLT

_SIZE, _BACKBONE_SIZE = 64, 224
Architecture = dict[str, Any]
"""All that is needed to make a network's layers again, without a download."""


def _config(values: dict[str, Any]) -> Any:
    from transformers import AutoConfig

    return AutoConfig.for_model(**values)


def _body(values: dict[str, Any]) -> Any:
    from transformers import AutoModel

    return AutoModel.from_config(_config(values), trust_remote_code=False).float()


def _network(plan: Architecture, tokens: int, answers: int) -> VQAModel:
    name, width = plan["model"], plan["width"]
    if name == "relnet":
        return RelationNetwork(tokens, answers, width, plan["layers"])
    if name == "mac":
        return MAC(tokens, answers, width, 2 * plan["layers"])
    if name == "vilt":
        return ViLT(_body(plan["body"]), answers)
    if name == "lxmert":
        grid = FrozenGrid(_body(plan["backbone"])) if "backbone" in plan else None if plan["features"] else Grid(width)
        return LXMERT(_body(plan["body"]), answers, grid)
    network = python_object(name)(tokens=tokens, answers=answers)
    if not isinstance(network, torch.nn.Module) or not all(
        hasattr(network, m) for m in ("embed_image", "embed_text", "answer")
    ):
        raise InputError(f"{name} must be a torch.nn.Module with embed_image, embed_text and answer.")
    return network  # type: ignore[return-value]


class PreparedRows(NamedTuple):
    images: Tensor | Embedded
    """Each distinct one, once."""
    image_of_row: list[int]
    tokens: Tensor
    mask: Tensor


@dataclass
class Learner:
    architecture: Architecture
    answers: list[str]
    tokenizer: Tokenizer

    def __post_init__(self) -> None:
        plan = self.architecture
        self.inputs = Inputs(self.tokenizer, plan["max_tokens"], plan["image_size"], plan["features"])
        self.network = _network(plan, self.tokenizer.get_vocab_size(), len(self.answers))

    def description(self) -> dict[str, Any]:
        return {
            "architecture": self.architecture,
            "answers": self.answers,
            "tokenizer": json.loads(self.tokenizer.to_str()),
        }

    def prepare(self, files: list[bytes], questions: list[str]) -> PreparedRows:
        images = distinct_images(files)
        return PreparedRows(self.inputs.images(images.files), images.of_row, *self.inputs.questions(questions))

    @torch.inference_mode()
    def answer(self, rows: PreparedRows) -> list[str]:
        network, device = self.network.eval(), next(self.network.parameters()).device
        distinct = Embedded(*network.embed_image(images_on(device, rows.images)))
        image = distinct.of_rows(rows.image_of_row)
        text = Embedded(*network.embed_text(rows.tokens.to(device), rows.mask.to(device)))
        return [self.answers[best] for best in network.answer(image, text).argmax(1).tolist()]


def described_learner(description: dict[str, Any]) -> Learner:
    tokenizer = Tokenizer.from_str(json.dumps(description["tokenizer"]))
    return Learner(description["architecture"], description["answers"], tokenizer)


def _scratch_body(settings: TrainSettings, tokens: int, size: int, feature_width: int) -> dict[str, Any]:
    values = {"model_type": settings.model, "vocab_size": tokens, "max_position_embeddings": settings.max_tokens}
    values |= {"hidden_size": settings.width, "intermediate_size": 2 * settings.width, "num_attention_heads": 4}
    values |= {
        "initializer_range": settings.width**-0.5,
        "hidden_dropout_prob": 0.0,
        "attention_probs_dropout_prob": 0.0,
    }
    if settings.model == "vilt":
        return values | {"num_hidden_layers": settings.layers, "image_size": size, "patch_size": 16}
    single = max(1, settings.layers // 2)
    return values | {
        "l_layers": single,
        "r_layers": single,
        "x_layers": settings.layers,
        "visual_feat_dim": feature_width,
    }


def _continued(settings: TrainSettings, folder: Path) -> Learner:
    """It keeps its own words and answers."""
    description = checkpoint.read_description(folder)
    if "architecture" not in description:
        raise InputError(f"{folder} holds an adapter of {description['base']['name']}, not a {settings.model} model.")
    if description["architecture"]["model"] != settings.model:
        raise InputError(f"{folder} holds a {description['architecture']['model']} model. Give that as --model.")
    description["architecture"]["features"] = settings.features or description["architecture"]["features"]
    learner = described_learner(description)
    learner.network.load_state_dict(checkpoint.read_state(folder).part("model"))
    return learner


def new_learner(settings: TrainSettings, questions: list[str], answers: list[str]) -> Learner:
    if settings.init and is_trained_model(settings.init):
        return _continued(settings, Path(settings.init))
    plan = settings.model_dump(include={"model", "width", "layers", "max_tokens", "features"})
    plan["image_size"] = settings.image_size or (_BACKBONE_SIZE if settings.backbone else _SIZE)
    feature_width, backbone, pretrained = (
        RegionFile(settings.features).width if settings.features else settings.width,
        None,
        None,
    )
    if settings.backbone:
        backbone = load_model("AutoModel", find_model(settings.backbone), "cpu")
        if not hasattr(backbone.config, "hidden_sizes"):
            raise InputError(
                f"{settings.backbone} gives no grid of features. Use a ResNet, such as microsoft/resnet-50."
            )
        plan["backbone"], feature_width = backbone.config.to_dict(), backbone.config.hidden_sizes[-1]
    if settings.init:
        pretrained, tokenizer = _pretrained(settings, feature_width)
        plan["body"] = pretrained.config.to_dict()
        plan["max_tokens"] = min(settings.max_tokens, pretrained.config.max_position_embeddings)
        plan["image_size"] = settings.image_size or getattr(pretrained.config, "image_size", plan["image_size"])
    else:
        tokenizer = word_tokenizer(questions)
        if settings.model in ("vilt", "lxmert"):
            plan["body"] = _scratch_body(settings, tokenizer.get_vocab_size(), plan["image_size"], feature_width)
    learner = Learner(plan, answers, tokenizer)
    if isinstance(network := learner.network, ViLT | LXMERT):
        network.body.load_state_dict(pretrained.state_dict()) if pretrained else network.start_from_scratch()
    if backbone:
        network.get_submodule("grid.backbone").load_state_dict(backbone.state_dict())
    return learner


def _pretrained(settings: TrainSettings, feature_width: int) -> tuple[Any, Tokenizer]:
    if settings.model not in ("vilt", "lxmert"):
        raise InputError(
            f"--init of a {settings.model} model takes a folder that vqagen train wrote. "
            "Give BLIP or a chat model as --model."
        )
    ref = find_model(str(settings.init))
    body, tokenizer = load_model("AutoModel", ref, "cpu"), load_tokenizer(ref).backend_tokenizer
    if body.config.model_type != settings.model or None in map(tokenizer.token_to_id, (PAD, MASK)):
        raise InputError(f"{ref.name} is not a {settings.model} checkpoint with BERT's tokenizer.")
    if getattr(body.config, "visual_feat_dim", feature_width) != feature_width:
        raise InputError(
            f"{ref.name} takes regions of width {body.config.visual_feat_dim}, not {feature_width}. "
            "Add --set features=FILE, or --set backbone=microsoft/resnet-50."
        )
    return body, tokenizer
