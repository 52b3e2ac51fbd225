"""Writing a view in the formats that other tools read. A new one is a function and an entry in `FORMATS`."""

from pathlib import Path

from vqagen.core.errors import InputError, unknown
from vqagen.dataset.built import Built
from vqagen.dataset.exports.json_layouts import write_llava, write_vqa
from vqagen.dataset.exports.lmms_eval import write_lmms_eval
from vqagen.dataset.exports.staging import staged_folder
from vqagen.dataset.exports.stream import Export
from vqagen.dataset.exports.vlmevalkit import write_vlmevalkit
from vqagen.dataset.exports.webdataset import write_webdataset
from vqagen.dataset.row_filter import RowFilter
from vqagen.dataset.views import check_view

FORMATS = {
    "webdataset": write_webdataset,
    "vqa": write_vqa,
    "llava": write_llava,
    "lmms-eval": write_lmms_eval,
    "vlmevalkit": write_vlmevalkit,
}
_CAN_BE_CIRCULAR = ("lmms-eval", "vlmevalkit")


def export(
    out: str,
    format_name: str,
    target: Path,
    view: str,
    split: str | None,
    wanted: RowFilter,
    allow_incomplete: bool,
    circular: bool = False,
) -> dict[str, int]:
    """Returns the rows written in each split. The folder appears only once it is whole."""
    if format_name not in FORMATS:
        raise unknown("format", format_name, [*FORMATS, "release"])
    built = Built(out, split, allow_incomplete, may_be_empty=True)
    wanted.check(built.manifest)
    if circular and format_name not in _CAN_BE_CIRCULAR:
        raise InputError(f"--circular is for the formats that evaluate: {' and '.join(_CAN_BE_CIRCULAR)}.")
    if circular:
        built.require_options()
    target = target.resolve()
    with staged_folder(target) as folder:
        job = Export(built, check_view(view), wanted, folder, target, circular)
        if not job.counts:
            raise InputError(f"The {view} view of {out} has no such rows. Choose another --view, or other shifts.")
        FORMATS[format_name](job)
    return job.counts
