import json
import sys
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from vqagen.cli.options import Assignments, LLMModel, LLMUrl, Yes, parse_assignments


def check_rewrites(
    file: Annotated[Path, Argument(help="JSON lines of original, rewrite and answer; answer may be null.")],
    threshold: Annotated[float | None, Option(help="The least score to keep, from 0 to 1.")] = None,
    assignments: Assignments = None,
    llm_url: LLMUrl = None,
    llm_model: LLMModel = None,
    yes: Yes = False,
) -> None:
    """Run the guard on rewrites made elsewhere. Prints a JSON line of keep, score and reason for each."""
    from vqagen.checks.rewrite_file import check_pairs, read_pairs
    from vqagen.core.recipe import load_recipe

    flags = {"guard.threshold": threshold, "llm.url": llm_url, "llm.model": llm_model}
    recipe = load_recipe("full", parse_assignments(assignments) | {k: v for k, v in flags.items() if v is not None})
    pairs = read_pairs(file)
    if recipe.guard.judge and recipe.llm.url is None:
        from vqagen.core.progress import confirm

        confirm(f"The judge makes up to {len(pairs):,} paid requests to {recipe.llm.model}.", yes)
    kept = 0
    for verdict in check_pairs(pairs, recipe):
        print(json.dumps(verdict._asdict()))
        kept += verdict.keep
    print(f"Kept {kept:,} of {len(pairs):,}.", file=sys.stderr)
