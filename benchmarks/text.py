"""Back-translation with the `small` recipe's models, and personas by a local chat model, on one core."""

from functools import partial

import torch

from benchmarks.measure import cpu_seconds, print_ratio, questions
from vqagen.checks.guard import Guard
from vqagen.checks.guard_models import find_guard_models
from vqagen.core.recipe import load_recipe
from vqagen.core.settings import DEFAULT_CHAT_MODEL
from vqagen.core.text import rewrite_defect, tidy, wording
from vqagen.models.hub import find_model
from vqagen.shifts.persona.chat_model import TOP_K, LocalPersonas
from vqagen.shifts.persona.definitions import load_personas
from vqagen.shifts.translation.round_trips import BackTranslator, Translator

RECIPE = load_recipe("small")


def translation(data: str) -> None:
    texts, settings = questions(data, 48), RECIPE.translation
    models = find_model(settings.forward_model), find_model(settings.backward_model)
    guard = Guard(find_guard_models(), RECIPE.guard.threshold, "cpu")

    def translator(**changes: object) -> BackTranslator:
        forward, backward = (Translator(model, settings.model_copy(update=changes), "cpu") for model in models)
        return BackTranslator(forward, backward, settings.pivots[0], settings.beams)

    def slots_filled(found: list[list[str]]) -> float:
        filled = 0
        for text, candidates in zip(texts, found, strict=True):
            usable = {wording(c): tidy(c) for c in candidates if not rewrite_defect(text, tidy(c))}
            filled += min(4, sum(verdict.keep for verdict in guard.check([(text, c) for c in usable.values()])))
        return filled / 4 / len(texts)

    plain = translator(engine="transformers")
    peer, found = cpu_seconds(lambda: [plain.candidates([text], 0)[0] for text in texts])
    print(f"One question at a time fills {slots_filled(found):.1%} of the four slots at the first attempt.")
    for name, changes in {"float32": {"int8": False}, "int8 (default)": {}}.items():
        ours, found = cpu_seconds(partial(translator(**changes).candidates, texts, 0))
        work = f"Back-translation of a question, CTranslate2 {name}, {slots_filled(found):.1%} filled"
        print_ratio(work, ours / len(texts), "generate, one at a time", peer / len(texts))


def personas(data: str) -> None:
    texts, persona = questions(data, RECIPE.rewrites.batch_texts), "british_professor"
    model = LocalPersonas(find_model(DEFAULT_CHAT_MODEL), load_personas(), RECIPE.personas.temperature, "cpu")
    sampling = {"do_sample": True, "top_k": TOP_K, "top_p": 1.0, "temperature": RECIPE.personas.temperature}

    def alone(text: str) -> torch.Tensor:
        prompt = torch.tensor([model.prompt(persona, text)])
        return model.model.generate(prompt, max_new_tokens=len(model.tokenizer.encode(text)) + 26, **sampling)

    torch.manual_seed(0)
    alone(texts[0])
    peer = cpu_seconds(lambda: list(map(alone, texts)))[0] / len(texts)
    for when in ("first batch", "prefix cached"):
        ours = cpu_seconds(lambda: model.rewrite(persona, texts, range(len(texts))))[0] / len(texts)
        print_ratio(f"A persona rewrite, {when}", ours, "generate, one at a time", peer)
