"""Train the embedded rewriter's adapter. `docs/development.md` has the command."""

import argparse
import random
import time
from pathlib import Path
from statistics import fmean
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from scripts.low_rank import Adapted, adapt_linear_layers, load_adapter, save_adapter
from scripts.rewriter.examples import Example, read_examples
from scripts.rewriter.frozen_int8 import FrozenInt8
from vqagen.core.hashing import derive_seed
from vqagen.core.text import wording
from vqagen.models.devices import best_device
from vqagen.models.hub import find_model, load_model, load_tokenizer
from vqagen.shifts.persona.embedded_model import BASE, adapter_path, rewriter_prompt

_RANK = 22
_LEARNING_RATE = 1.2e-3
_BATCH_SIZE = 40
_WARM_UP_STEPS = 40
_HELD_OUT_ONE_IN = 100
_CARELESS_SHARE = 0.04


class Encoded(NamedTuple):
    prompt: list[int]
    rewrite: list[int]


def _careless(example: Example) -> Example:
    """The question as it is typed in other datasets."""
    return example._replace(question=example.question.lower().removesuffix("?"))


def _batches(examples: list[Example], tokenizer: Any, rng: random.Random) -> list[list[Encoded]]:
    """In random order, each of examples that are about as long as each other."""
    prompts = tokenizer([rewriter_prompt(example.persona, example.question) for example in examples]).input_ids
    rewrites = tokenizer([example.rewrite for example in examples]).input_ids
    encoded = list(map(Encoded, prompts, rewrites))
    rng.shuffle(encoded)
    encoded.sort(key=lambda example: (len(example.prompt) // 3, len(example.rewrite) // 2))
    batches = [encoded[start : start + _BATCH_SIZE] for start in range(0, len(encoded), _BATCH_SIZE)]
    rng.shuffle(batches)
    return batches


def _loss(model: Any, batch: list[Encoded], vocabulary: Tensor) -> Tensor:
    """Only the tokens of `vocabulary`, which is sorted, are scored. The data has a quarter of T5's."""
    padding = model.config.pad_token_id

    def padded(rows: list[list[int]]) -> Tensor:
        tensors = list(map(torch.tensor, rows))
        return nn.utils.rnn.pad_sequence(tensors, batch_first=True, padding_value=padding).to(model.device)

    prompts = padded([example.prompt for example in batch])
    labels = padded([example.rewrite for example in batch])
    logits = model(
        input_ids=prompts,
        attention_mask=prompts != padding,
        decoder_input_ids=model.prepare_decoder_input_ids_from_labels(labels),
    ).logits
    is_token = labels != padding
    return nn.functional.cross_entropy(logits[is_token].float(), torch.searchsorted(vocabulary, labels[is_token]))


def _adapted_model(base: str, precision: str, vocabulary: Tensor) -> Any:
    # On a CPU and such short texts, the plain attention learns several times as fast as the fused one.
    model = load_model("AutoModelForSeq2SeqLM", find_model(base), "cpu", attn_implementation="eager")
    model.lm_head.weight = nn.Parameter(model.lm_head.weight[vocabulary], requires_grad=False)
    if precision == "bfloat16":
        model.to(torch.bfloat16)
    for block in (*model.encoder.block, *model.decoder.block):
        adapt_linear_layers(block, _RANK)
        for layer in list(block.modules()):
            if precision == "int8" and isinstance(layer, Adapted):
                layer.set_submodule("frozen", FrozenInt8(layer.frozen))
        block.layer[-1].DenseReluDense.act = nn.GELU("tanh")  # T5's own function, in one operation.
    return model if precision == "int8" else model.to(best_device())


def train(examples: list[Example], base: str, epochs: int, precision: str, start: Path | None, out: Path) -> None:
    rng = random.Random(0)
    torch.manual_seed(0)
    tokenizer = load_tokenizer(find_model(base))
    held_out = [example for example in examples if derive_seed(wording(example.question)) % _HELD_OUT_ONE_IN == 0]
    taught = sorted(set(examples) - set(held_out))
    steps: list[list[Encoded]] = []
    for _ in range(epochs):
        epoch = [_careless(example) if rng.random() < _CARELESS_SHARE else example for example in taught]
        steps += _batches(epoch, tokenizer, rng)
    checks = _batches(held_out, tokenizer, rng)
    tokens = {token for batch in steps + checks for example in batch for token in example.prompt + example.rewrite}
    vocabulary = torch.tensor(sorted(tokens))

    model = _adapted_model(base, precision, vocabulary)
    vocabulary = vocabulary.to(model.device)
    if start:
        load_adapter(model, start)
    learnt = [weight for weight in model.parameters() if weight.requires_grad]
    optimizer = torch.optim.AdamW(learnt, _LEARNING_RATE, betas=(0.9, 0.99), fused=True)
    rates = torch.optim.lr_scheduler.LambdaLR(
        optimizer, lambda step: min((step + 1) / _WARM_UP_STEPS, 1 - step / len(steps))
    )
    started, losses = time.monotonic(), []
    for step, batch in enumerate(steps, start=1):
        loss = _loss(model, batch, vocabulary)
        loss.backward()
        nn.utils.clip_grad_norm_(learnt, 1.0)
        optimizer.step()
        optimizer.zero_grad()
        rates.step()
        losses.append(loss.item())
        if step % 20 == 0:
            minutes = (time.monotonic() - started) / 60
            print(f"step {step} of {len(steps)}, {minutes:.1f} min, loss {fmean(losses[-20:]):.3f}", flush=True)
        if step % 300 == 0 or step == len(steps):
            save_adapter(model, out)
            with torch.no_grad():
                held_out_loss = fmean(_loss(model, batch, vocabulary).item() for batch in checks)
            print(f"held-out loss {held_out_loss:.3f}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--vqa", type=Path, required=True, help="the folder of VQA v2's train and val question files")
    parser.add_argument("--out", type=Path, default=adapter_path(), help="by default, the shipped adapter is replaced")
    parser.add_argument("--base", default=BASE, help="another Flan-T5 model, for a trial")
    parser.add_argument("--start", type=Path, help="an adapter to go on from")
    parser.add_argument("--epochs", type=int, default=1)
    parser.add_argument(
        "--precision",
        choices=("int8", "bfloat16", "float32"),
        default="int8",
        help="of the frozen weights; int8 is for x86 CPUs, and bfloat16 for GPUs",
    )
    arguments = parser.parse_args()
    examples = read_examples(arguments.vqa)
    train(examples, arguments.base, arguments.epochs, arguments.precision, arguments.start, arguments.out)


if __name__ == "__main__":
    main()
