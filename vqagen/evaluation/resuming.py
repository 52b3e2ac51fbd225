"""Taking up the file of an earlier `vqagen predict`, if that was the same run."""

import json
import logging
import mmap
import os
from collections.abc import Iterator
from pathlib import Path

from vqagen.core.errors import InputError
from vqagen.core.metrics.replies import MAX_ANSWER_TOKENS
from vqagen.core.same_run import changed_contents, changed_settings, refuse_to_resume
from vqagen.core.user_code import module_digest
from vqagen.dataset.corpus import Corpus
from vqagen.evaluation.predictions import Predictions, read_predictions
from vqagen.evaluation.provenance import Asked, Provenance, read_provenance, write_provenance

log = logging.getLogger("vqagen")


def claim(path: Path, corpus: Corpus, current: Provenance, overwrite: bool) -> Predictions | None:
    """Returns the answers that are kept. Rows that failed are taken out of the file, to be asked again.

    `current` takes over what the earlier run's record has to pass on.
    """
    earlier = None
    if path.exists() and path.stat().st_size and not overwrite:
        stored = read_provenance(path)
        if stored is None or not isinstance(stored.model, dict):
            raise InputError(f"{path} was not written by vqagen predict. Choose another --out, or add --overwrite.")
        heading = f"{path} holds other predictions"
        refuse_to_resume(heading, _changed_request(stored, current, corpus))
        _drop_cut_off_line(path)
        earlier = read_predictions(path) if path.stat().st_size else None
        had_failures = earlier is not None and _forget_failures(earlier)
        if earlier and not stored.shards:
            refuse_to_resume(heading, _changed_questions(stored, current, earlier, corpus))
        current.imported_files = stored.imported_files if earlier else {}
        is_same_build = current.dataset and stored.dataset == current.dataset
        current.begun_unchecked = stored.begun_unchecked or bool(
            earlier and stored.questions is None and not is_same_build
        )
        if earlier and stored.questions is None:
            log.warning(
                "An earlier vqagen began %s, and did not record a source's rows, a callable's code or an endpoint's "
                "settings. If any of those has changed, add --overwrite.",
                path,
            )
        if had_failures:
            _drop_failures(path)
    else:
        path.write_text("")
    write_provenance(path, current)
    return earlier


def _changed_request(stored: Provenance, current: Provenance, corpus: Corpus) -> Iterator[str]:
    model = dict(stored.model)
    if model.get("kind") == "generative":
        # The first release had no way to change this.
        model.setdefault("max_tokens", MAX_ANSWER_TOKENS)
    yield from (f"the model's {change}" for change in changed_settings(model, current.model))
    yield from changed_contents(stored.model_contents, current.model_contents)
    imported = {path: digest for path, digest in stored.imported_files.items() if Path(path).is_file()}
    digests = {path: module_digest(Path(path)) for path in imported}
    yield from (f"the code in {change}" for change in changed_contents(imported, digests))
    # Rotations may be added, as views may.
    fields = {"source", "splits", "sample", "seed", *(["circular"] if stored.circular else [])}
    # An unfinished build may have had no shard of a later split yet.
    if stored.dataset is None and corpus.checksums and stored.splits == current.splits[: len(stored.splits)]:
        fields.remove("splits")
    yield from changed_settings(stored.model_dump(include=fields), current.model_dump(include=fields))
    if stored.questions is None and corpus.has_options:
        yield "its questions were asked without their options, as they are with --set source.columns.choices=none"
    if stored.shards:
        yield from (f"the shard {change}" for change in changed_contents(stored.shards, corpus.checksums))
    elif stored.dataset not in (None, current.dataset):
        yield "the dataset changed"


def _changed_questions(stored: Provenance, current: Provenance, earlier: Predictions, corpus: Corpus) -> Iterator[str]:
    """Only those with an answer matter, so a photo that could not be read may be repaired."""
    if "clean" not in earlier.views or (stored.questions is None and stored.sample):
        return
    before, now = (
        {each: text for questions in (run.questions or {}).values() for each, text in questions.items()}
        for run in (stored, current)
    )
    for each in earlier.views["clean"].ids.to_pylist():
        if each in corpus.excluded_questions:
            continue
        if each not in now:
            yield f"question {each} is gone"
        elif each in before and before[each] != now[each]:
            was, has_become = Asked.parse(before[each]), Asked.parse(now[each])
            if not was.is_like(has_become):
                yield f"question {each} has another {'photo' if was.words == has_become.words else 'wording'}"
            elif was.label != has_become.label:
                yield f"question {each} has another label"


def _drop_cut_off_line(path: Path) -> None:
    """A kill may have come in the middle of a line."""
    with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content:
        whole = content.rfind(b"\n") + 1
    os.truncate(path, whole)


def _forget_failures(earlier: Predictions) -> bool:
    """Returns whether there were any. A reply that was cut would be cut again, so it stays."""
    is_kept = ~earlier.replies.failed | earlier.replies.cut
    if is_kept.all():
        return False
    for view, given in earlier.views.items():
        earlier.views[view] = given.where(is_kept[given.replies])
    return True


def _drop_failures(path: Path) -> None:
    """Takes out of the file the lines that `_forget_failures` leaves out."""
    partial = path.with_name(f"{path.name}.partial")
    with path.open("rb") as lines, partial.open("wb") as kept:
        for line in lines:
            fields = json.loads(line) if b'"error"' in line else {}
            if not fields.get("error") or fields.get("cut") or fields.get("answer"):
                kept.write(line)
    partial.replace(path)
