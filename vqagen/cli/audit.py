import json
import os
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from vqagen.cli.options import AsJson, Assignments, Out, Shifts, Split, TableFormat, answering_settings, parse_filter
from vqagen.core.errors import InputError

if TYPE_CHECKING:
    from vqagen.audit.sample import Drawn
    from vqagen.audit.validity import Judged
    from vqagen.dataset.built import Built

_MODEL = "The judge: a Hugging Face name or folder, FILE.py:FUNCTION, or the model at --llm-url."
_PER_SHIFT_FOR_A_MODEL, _PER_SHIFT_FOR_PEOPLE = 30, 10
_PER_SHIFT = (
    f"Rows of each shift and severity. Default: {_PER_SHIFT_FOR_A_MODEL}, or for a page {_PER_SHIFT_FOR_PEOPLE}."
)


def audit(
    dataset: Out,
    files: Annotated[list[Path] | None, Argument(help="With --key, the files that raters saved.")] = None,
    model: Annotated[str | None, Option(help=_MODEL)] = None,
    page: Annotated[Path | None, Option(help="Write a survey page for people to judge, and its key.")] = None,
    key: Annotated[Path | None, Option(help="That page's .key.json file, to take in what raters saved.")] = None,
    per_shift: Annotated[int | None, Option(min=1, max=1000, help=_PER_SHIFT)] = None,
    seed: Annotated[int, Option(min=0, help="Chooses the sample.")] = 0,
    split: Split = None,
    image_shifts: Shifts = None,
    question_shifts: Shifts = None,
    judge: Annotated[str | None, Option(help="What the card is to call the judge.")] = None,
    llm_url: Annotated[str | None, Option(help="An OpenAI-compatible vision endpoint.")] = None,
    max_tokens: Annotated[int | None, Option(min=1, help="For a reply. A model that reasons needs thousands.")] = None,
    batch_size: Annotated[int, Option(min=1)] = 8,
    assignments: Assignments = None,
    table_format: TableFormat = "terminal",
    as_json: AsJson = False,
) -> None:
    """Measure how many labels still hold under each shift, and put that in the card. It removes no row."""
    from vqagen.audit.model_judge import model_verdicts
    from vqagen.audit.sample import draw
    from vqagen.audit.validity import Judged, audit_table, record
    from vqagen.core.tables import check_format, render
    from vqagen.dataset.built import Built
    from vqagen.models.answering.opening import open_model

    check_format(table_format)
    if sum(map(bool, (model, page, key))) != 1 or bool(key) != bool(files):
        raise InputError("Give one of --model NAME, --page FILE.html, or --key FILE.key.json with the raters' files.")
    corpus = Built(dataset, split)
    if key:
        judged = _by_people(corpus, key, files or [])
    else:
        wanted = parse_filter(image_shifts, question_shifts)
        wanted.check(corpus.manifest)
        count = per_shift or (_PER_SHIFT_FOR_PEOPLE if page else _PER_SHIFT_FOR_A_MODEL)
        if not (drawn := draw(corpus, count, seed, wanted)):
            raise InputError(f"{dataset} has no such shifted rows with a label, so there is nothing to audit.")
        if page:
            return _ask_people(corpus, dataset, page, drawn, count, seed)
        assert model
        recipe, generation = answering_settings(model, llm_url, max_tokens, assignments, "", allow_cut=False)
        with open_model(model, generation, recipe.llm if recipe.llm.url else None) as opened:
            verdicts = model_verdicts(corpus, drawn, opened, batch_size)
        # The card is for others, who have no use for the builder's folders.
        name = os.path.basename(model.rstrip("/")) if ".py:" in model or os.path.isdir(model) else model
        judged = Judged(f"the model {name}", seed, count, corpus.splits, [each.item for each in drawn], verdicts, name)
    found = record(corpus, judged._replace(judge=judge or judged.judge))
    print(json.dumps(found, indent=1) if as_json else render([audit_table(found)], table_format).rstrip("\n"))
    for warning in found["warnings"]:
        print(f"Warning: {warning}", file=sys.stderr)
    print(f"The card has this table. Each row's verdict is in {dataset}/{found['verdicts']}.", file=sys.stderr)


def _ask_people(corpus: "Built", dataset: str, page: Path, drawn: list["Drawn"], per_shift: int, seed: int) -> None:
    from vqagen.pages import check_target
    from vqagen.pages.audit import write_audit_page
    from vqagen.pages.survey import key_path

    check_target(page)
    write_audit_page(corpus, page, drawn, per_shift, seed)
    print(f"Send raters {page}, which has {len(drawn):,} rows. Keep {key_path(page)} from them. Then:")
    print(f"  vqagen audit {dataset} --key {key_path(page)} ratings-*.json")


def _by_people(corpus: "Built", key_file: Path, files: list[Path]) -> "Judged":
    """A label holds if more than half of the raters say so."""
    from vqagen.analysis.ratings import krippendorff_alpha
    from vqagen.audit.people import read_key, votes_in
    from vqagen.audit.validity import Judged

    key, items = read_key(key_file, corpus.signature or "")
    votes = votes_in(key, files)
    judge = f"{len(votes)} raters" if len(votes) > 1 else "1 rater"
    verdicts = (votes.mean(axis=0) > 0.5).tolist()
    return Judged(
        judge, key["seed"], key["per_shift"], key["splits"], items, verdicts, key["survey"], krippendorff_alpha(votes)
    )
