import json
import logging
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from vqagen.cli.options import (
    AllowIncomplete,
    AsJson,
    Assignments,
    Circular,
    Data,
    Source,
    Split,
    answering_settings,
    chosen_corpus,
)
from vqagen.core.errors import InputError
from vqagen.core.metrics.replies import MAX_ANSWER_TOKENS
from vqagen.core.paths import is_trained_model

_MODEL = (
    "A Hugging Face name; the folder of a model, LoRA adapter or training run; FILE.py:FUNCTION; or one at --llm-url."
)
_INSTRUCTION = "Follows each question, for generative models. Default: the usual one of its kind; for BLIP, none."
_ALLOW_CUT = "Take a reply that reaches --max-tokens as far as it goes. Otherwise its row is unanswered."

log = logging.getLogger("vqagen")


def predict(
    model: Annotated[str, Option(help=_MODEL)],
    out: Annotated[Path, Option(help="The JSON lines file to write. Run again to resume it.")],
    dataset: Annotated[str | None, Argument(metavar="OUT", help="A built dataset. Or give --source.")] = None,
    split: Split = None,
    views: Annotated[str | None, Option("--views", "--view", help="Such as clean,joint. Default: all four.")] = None,
    source: Source = None,
    data: Data = None,
    sample: Annotated[int | None, Option(help="Only this many questions, with all their rows.")] = None,
    seed: Annotated[int, Option(help="Chooses the sample.")] = 0,
    circular: Circular = False,
    batch_size: Annotated[int, Option(min=1)] = 16,
    instruction: Annotated[str | None, Option(help=_INSTRUCTION)] = None,
    max_tokens: Annotated[int | None, Option(min=1, help=f"For a reply. Default: {MAX_ANSWER_TOKENS}.")] = None,
    allow_cut: Annotated[bool, Option("--allow-cut", help=_ALLOW_CUT)] = False,
    llm_url: Annotated[str | None, Option(help="An OpenAI-compatible vision endpoint.")] = None,
    model_class: Annotated[str | None, Option(help="FILE.py:CLASS, for a trained model of your own class.")] = None,
    features: Annotated[str | None, Option(help="This dataset's region features, for a trained LXMERT.")] = None,
    assignments: Assignments = None,
    overwrite: Annotated[bool, Option("--overwrite", help="Start --out again.")] = False,
    allow_incomplete: AllowIncomplete = False,
    as_json: AsJson = False,
) -> None:
    """Ask a model every question of a dataset, in each view."""
    from vqagen.core.settings import as_list
    from vqagen.dataset.views import check_view
    from vqagen.evaluation import predict as predicting
    from vqagen.models.answering.interface import Model
    from vqagen.models.answering.opening import open_model

    recipe, generation = answering_settings(model, llm_url, max_tokens, assignments, instruction, allow_cut)
    corpus = chosen_corpus(dataset, source, data, split, recipe.source, allow_incomplete, needs_photos=True)
    chosen = list(dict.fromkeys(map(check_view, as_list(views) or corpus.views)))
    if empty := [view for view in chosen if view not in corpus.views]:
        raise InputError(f"{corpus.name} has no rows in the {empty[0]} view; it has {', '.join(corpus.views)}.")
    if out.is_dir():
        raise InputError(f"{out} is a folder. Give --out a file.")
    if out.suffix == ".gz":
        raise InputError("predict writes plain JSON lines. Give --out a name without .gz, and compress the file later.")
    opening: AbstractContextManager[Model]
    if is_trained_model(model) and not recipe.llm.url:
        from vqagen.training.trained_model import trained_model

        opening = nullcontext(trained_model(Path(model), generation, model_class, features))
    else:
        opening = open_model(model, generation, recipe.llm if recipe.llm.url else None)
    with opening as opened:
        if generation.max_tokens != MAX_ANSWER_TOKENS and "max_tokens" not in opened.description:
            log.warning("--max-tokens does nothing for a %s model.", opened.description["kind"])
        batch_size = max(batch_size, 8 * recipe.llm.concurrency) if recipe.llm.url else batch_size
        counts = predicting.predict(
            predicting.PredictRequest(corpus, chosen, sample, seed, batch_size, circular), opened, out, overwrite
        )
    line = (
        f"{out}: {counts['written']:,} new predictions for {counts['rows']:,} rows, from {counts['asked']:,} askings."
    )
    print(json.dumps(counts) if as_json else line)
