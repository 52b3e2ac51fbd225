from pathlib import Path
from typing import Annotated

from typer import Option

from vqagen.cli.options import AllowIncomplete, Circular, Out, Shifts, SkipRisky, Split, View, parse_filter
from vqagen.core.errors import InputError


def export(
    dataset: Out,
    format_name: Annotated[
        str, Option("--format", help="webdataset, vqa, llava, lmms-eval, vlmevalkit, or release, which has no pixels.")
    ],
    out: Annotated[Path, Option(help="A new or empty folder.")],
    view: View = "joint",
    split: Split = None,
    image_shifts: Shifts = None,
    question_shifts: Shifts = None,
    skip_risky: SkipRisky = False,
    circular: Circular = False,
    allow_incomplete: AllowIncomplete = False,
) -> None:
    """Write one view in a format that other tools read, or a release."""
    from vqagen.dataset import exports
    from vqagen.dataset.exports.release import export_release

    wanted = parse_filter(image_shifts, question_shifts, skip_risky)
    if format_name != "release":
        counts = exports.export(dataset, format_name, out, view, split, wanted, allow_incomplete, circular)
    elif view != "joint" or any([split, image_shifts, question_shifts, skip_risky, circular, allow_incomplete]):
        raise InputError(
            "A release is of a whole, finished dataset, so it takes only --out. To thin it, use vqagen exclude."
        )
    else:
        counts = export_release(dataset, out)
    print(f"{out}: " + ", ".join(f"{rows:,} {name} rows" for name, rows in counts.items()) + ".")
