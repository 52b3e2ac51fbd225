import json
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from vqagen.cli.options import AsJson, Out
from vqagen.core.errors import InputError

_FILE = "JSON lines of {id, reason}. Without it, an exclusion that was stopped is finished."


def exclude(
    dataset: Out,
    file: Annotated[Path | None, Argument(help=_FILE)] = None,
    undo: Annotated[bool, Option("--undo", help="Put back what the file lists.")] = False,
    dry_run: Annotated[bool, Option("--dry-run", help="Only count the rows.")] = False,
    as_json: AsJson = False,
) -> None:
    """Take rows, images, rewrites, questions or photos out of a dataset, with reasons."""
    from vqagen.dataset import exclude as excluding

    if undo and not file:
        raise InputError(f"Give --undo a file of what to put back. For everything, that is {dataset}/exclusions.jsonl.")
    outcome = excluding.exclude(dataset, file, undo, dry_run)
    change = outcome.rows - outcome.rows_before
    line = (
        f"{dataset} {'would have' if dry_run else 'has'} {outcome.rows:,} rows ({change:+,}). "
        f"Excluded in all: {outcome.excluded_rows:,} rows, by {outcome.exclusions:,} entries."
    )
    print(json.dumps(outcome._asdict()) if as_json else line)
