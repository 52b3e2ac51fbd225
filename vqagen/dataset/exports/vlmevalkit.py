"""A TSV for each split, as VLMEvalKit reads a dataset of the user's own."""

import base64
import csv
import json
import re
from collections.abc import Iterator
from typing import Any

import pyarrow.compute as pc

from vqagen.core.hashing import digest
from vqagen.core.metrics.posing import LETTERS, letter_of, rotated
from vqagen.dataset.exports.stream import Export, short_signature
from vqagen.dataset.folder import split_of
from vqagen.dataset.manifest import BUILD_KEY
from vqagen.dataset.schema import Row, posed_row

ORIGIN_COLUMN = "vqagen"
_ROTATION_OFFSET = 1_000_000
# The kit reads the file with pandas, which takes these for empty cells, and writes results to a workbook.
_NOT_TAKEN_AS_TEXT = re.compile(
    r"(?:None|#?N/A|#N/A N/A|#?NA|n/a|-?NaN|-?nan|NULL|null|<NA>)\Z|[=@]|[+-](?![\d.]+%?\Z)"
)


def write_vlmevalkit(job: Export) -> None:
    for split in job.counts:
        letters = LETTERS[: _most_options(job, split)]
        columns = ["index", "g_index", "question", *(["hint", *letters] if letters else []), "answer"]
        columns += ["category", "l2-category", "split", "metric", ORIGIN_COLUMN, "image_path", "image"]
        with (job.folder / _file_name(job, split)).open("w", encoding="utf-8", newline="") as file:
            writer = csv.DictWriter(file, columns, delimiter="\t", quoting=csv.QUOTE_ALL, lineterminator="\n")
            writer.writeheader()
            writer.writerows(_lines(job, split, is_multiple_choice=bool(letters)))


def _file_name(job: Export, split: str) -> str:
    """The kit keeps a dataset's images under its name, so other rows need another. It goes by the word circular."""
    contents = digest({**job.built.checksums, **job.built.exclusion_digests}, job.wanted)[:8]
    return f"vqagen_{job.view}_{split}_{contents}{'_circular' if job.circular else ''}.tsv"


def _most_options(job: Export, split: str) -> int:
    tables = (job.built.rows(part, "clean", ["choices"]) for part in job.built.parts if split_of(part) == split)
    return max(pc.max(pc.list_value_length(table["choices"])).as_py() or 0 for table in tables)


def _lines(job: Export, split: str, is_multiple_choice: bool) -> Iterator[dict[str, Any]]:
    offset = max(_ROTATION_OFFSET, 10 ** len(str(job.counts[split])))
    photo, holders = None, dict[bytes, int]()
    for index, row in enumerate(job.rows(split)):
        # A photo's rows come together, so only its own images are remembered.
        if row["image_id"] != photo:
            photo, holders = row["image_id"], {}
        holder = holders.setdefault(row["image"], index)
        for rotation in job.rotations(row):
            origin = {"id": row["id"], "view": job.view, "split": split, "rotation": rotation}
            holds_image = holder == index and not rotation
            texts = _option_cells(job, row, rotation) if is_multiple_choice else _open_cells(job, row)
            yield {name: _as_text(cell) for name, cell in texts.items()} | {
                "index": index + rotation * offset,
                "g_index": index,
                "category": row["image_shift"],
                "l2-category": row["question_shift"],
                "split": split,
                "metric": job.built.scoring.metric,
                ORIGIN_COLUMN: json.dumps(origin | {BUILD_KEY: short_signature(job.built)}),
                # The kit saves each image anew under this name. As a JPEG it would lose most of a corruption's noise.
                "image_path": f"{holder}.png",
                "image": base64.b64encode(row["image"]).decode() if holds_image else holder,
            }


def _open_cells(job: Export, row: Row) -> dict[str, str]:
    """The kit shows an open question as it stands, and adds no instruction."""
    answers = row["answers"] or [""]
    return {
        "question": f"{posed_row(row)}\n{job.instruction(row)}",
        "answer": answers[0] if len(answers) == 1 else repr(answers),
    }


def _option_cells(job: Export, row: Row, rotation: int) -> dict[str, str]:
    hint = {"hint": row["context"] or ""}
    if not row["choices"]:
        return _open_cells(job, row | {"context": None}) | hint
    choices = rotated(row["choices"], rotation)
    letter = "" if row["answer"] is None else letter_of(row["answer"], choices)
    return {"question": row["question"], "answer": letter} | hint | dict(zip(LETTERS, choices, strict=False))


def _as_text(cell: str) -> str:
    """A space before it keeps an option such as None from vanishing, and =1+1 from being run."""
    return f" {cell}" if _NOT_TAKEN_AS_TEXT.match(cell) else cell
