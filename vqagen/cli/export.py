from pathlib import Path
from typing import Annotated

from typer import Option

from vqagen.cli.options import AllowIncomplete, Circular, Out, Shifts, SkipRisky, Split, View, parse_filter


def export(
    dataset: Out,
    format_name: Annotated[str, Option("--format", help="webdataset, vqa, llava, lmms-eval or vlmevalkit.")],
    out: Annotated[Path, Option(help="A new or empty folder.")],
    view: View = "joint",
    split: Split = None,
    image_shifts: Shifts = None,
    question_shifts: Shifts = None,
    skip_risky: SkipRisky = False,
    circular: Circular = False,
    allow_incomplete: AllowIncomplete = False,
) -> None:
    """Write one view in a format that other tools read."""
    from vqagen.dataset import exports

    wanted = parse_filter(image_shifts, question_shifts, skip_risky)
    counts = exports.export(dataset, format_name, out, view, split, wanted, allow_incomplete, circular)
    print(f"{out}: " + ", ".join(f"{rows:,} {name} rows" for name, rows in counts.items()) + ".")
