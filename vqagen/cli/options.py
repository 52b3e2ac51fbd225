"""Options that several commands take."""

from typing import TYPE_CHECKING, Annotated

import typer

from vqagen.core.errors import InputError

if TYPE_CHECKING:
    from vqagen.core.settings import Recipe, SourceSettings
    from vqagen.dataset.corpus import Corpus
    from vqagen.dataset.row_filter import RowFilter
    from vqagen.models.answering.interface import Generation

AsJson = Annotated[bool, typer.Option("--json", help="Print the result as JSON.")]
Out = Annotated[str, typer.Argument(metavar="OUT", help="A dataset's folder or URL.")]
Assignments = Annotated[
    list[str] | None, typer.Option("--set", metavar="KEY=VALUE", help="Change one setting. May be repeated.")
]
LLMUrl = Annotated[str | None, typer.Option(help="An OpenAI-compatible endpoint, such as http://localhost:8080/v1.")]
LLMModel = Annotated[str | None, typer.Option(help="The endpoint's model.")]
Yes = Annotated[bool, typer.Option("--yes", help="Agree to paid calls and large downloads without being asked.")]
Split = Annotated[str | None, typer.Option(help="One split. Default: all.")]
View = Annotated[str, typer.Option(help="joint, image, question or clean.")]
Shifts = Annotated[str | None, typer.Option(help="Only these shifts or families, separated by commas.")]
Source = Annotated[str | None, typer.Option(help="Use this source dataset as it is, in place of a built one.")]
Data = Annotated[str | None, typer.Option(help="The source's folder or file.")]
TableFormat = Annotated[str, typer.Option("--format", help="terminal, markdown, csv or latex.")]
SkipRisky = Annotated[bool, typer.Option("--skip-risky", help="Leave out the rows that have an answer_risk.")]
AnswerKey = Annotated[str | None, typer.Option(help="The key that holds the prediction, where a file has several.")]
IdKey = Annotated[str | None, typer.Option(help="The key that holds the row's id, where a file has several.")]
Circular = Annotated[
    bool, typer.Option("--circular", help="Each rotation of a question's options, not just the first.")
]
AllowIncomplete = Annotated[bool, typer.Option("--allow-incomplete", help="Use the finished part of a build.")]


def parse_assignments(assignments: list[str] | None, flag: str = "--set") -> dict[str, str]:
    settings = {}
    for assignment in assignments or ():
        key, equals, value = assignment.partition("=")
        if not equals:
            raise InputError(f"{flag} takes KEY=VALUE, and {key!r} has no value.")
        settings[key.strip()] = value.strip()
    return settings


def parse_filter(image_shifts: str | None, question_shifts: str | None, skip_risky: bool = False) -> "RowFilter":
    from vqagen.core.settings import as_list
    from vqagen.dataset.row_filter import RowFilter

    return RowFilter(as_list(image_shifts), as_list(question_shifts), None, False if skip_risky else None)


def answering_settings(
    model: str,
    llm_url: str | None,
    max_tokens: int | None,
    assignments: list[str] | None,
    instruction: str | None,
    allow_cut: bool,
) -> tuple["Recipe", "Generation"]:
    from vqagen.core.metrics.replies import MAX_ANSWER_TOKENS
    from vqagen.core.recipe import load_recipe
    from vqagen.models.answering.interface import Generation

    greedy = {"llm.url": llm_url, "llm.model": model, "llm.temperature": 0, "llm.max_tokens": MAX_ANSWER_TOKENS}
    flags = {"llm.max_tokens": max_tokens} if max_tokens else {}
    recipe = load_recipe("full", greedy | parse_assignments(assignments) | flags)
    thinking = recipe.llm.reasoning_effort != "none" if recipe.llm.reasoning_effort else None
    return recipe, Generation(instruction, recipe.llm.max_tokens, thinking, allow_cut)


def chosen_corpus(
    dataset: str | None,
    source: str | None,
    data: str | None,
    split: str | None,
    settings: "SourceSettings",
    allow_incomplete: bool,
    needs_photos: bool,
) -> "Corpus":
    from vqagen.dataset.built import Built
    from vqagen.dataset.unshifted import Unshifted

    if source and not dataset:
        return Unshifted(source, data, split, settings, needs_photos)
    if source or data or not dataset:
        raise InputError("Give either a built dataset, or --source with --data.")
    return Built(dataset, split, allow_incomplete)
