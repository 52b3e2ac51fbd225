"""Which question of a dataset each id of a predictions file stands for.

An id can come to name another question: a table without ids is sorted, or a build renames an id that two splits share.
"""

import re
from collections import Counter
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from vqagen.core.errors import InputError
from vqagen.core.same_run import changed_contents, refuse_changes
from vqagen.dataset.corpus import Corpus
from vqagen.dataset.exports.stream import short_signature
from vqagen.evaluation.pairing import Pairing
from vqagen.evaluation.predictions import Predictions
from vqagen.evaluation.provenance import Provenance, Questions, provenance_path, questions_of, was_edited
from vqagen.sources.base import source_id

_SOURCES_WITH_POSITIONS_AS_IDS = ("table", "hf", "llava")
_NOT_RECORDED = "the vqagen that began it did not record the questions that it was asked"


@dataclass
class Binding:
    """Arrays have an entry for each question of the dataset."""

    ids: pa.Array
    """The file's id for the question, or null if the file cannot be about it."""
    never_asked: np.ndarray
    sample: np.ndarray | None = None
    warnings: list[str] = field(default_factory=list)
    doubt: str | None = None
    """Why the ids may name other questions than they did."""


class Binder:
    def __init__(self, corpus: Corpus, questions: pa.Table) -> None:
        self._corpus, self._table = corpus, questions
        self._ids: list[str] = questions["id"].to_pylist()
        self._splits: list[str] = questions["split"].to_pylist()

    def bind(self, file: Predictions, provenance: Provenance | None) -> Binding:
        if self._has_shifted_rows(file) and self._corpus.signature and file.builds - {short_signature(self._corpus)}:
            raise InputError(
                f"{file.name} is for an export of another build, whose ids name other rows. Score it on that."
            )
        if provenance is None:
            binding = Binding(self._by_id(file, file.splits), np.zeros(len(self._ids), bool))
            if file.names_views and self._has_positions_as_ids and file.builds != {short_signature(self._corpus)}:
                binding.doubt = (
                    f"its ids are positions in a table, and {provenance_path(file.path).name} is not beside it"
                )
            return binding
        if self._has_shifted_rows(file):
            self._require_same_build(file, provenance)
        if provenance.sample and provenance.source == self._corpus.source_name:
            self._require_sampled_splits(provenance)
        if provenance.questions is None:
            return self._from_first_release(file, provenance)
        return self._by_content(file, provenance, provenance.questions)

    def _has_shifted_rows(self, file: Predictions) -> bool:
        """On a source, only the file's clean view is scored."""
        return file.views.keys() != {"clean"} and bool(self._corpus.checksums)

    def _require_same_build(self, file: Predictions, provenance: Provenance) -> None:
        """Shifted rows exist only in the build that made them."""
        corpus = self._corpus
        if provenance.questions is None:
            known = provenance.dataset and corpus.signature
            changes = ["its shards changed"] if known and provenance.dataset != corpus.signature else []
        else:
            unfinished = set(corpus.planned_parts) - corpus.checksums.keys()
            compared = {shard: sha256 for shard, sha256 in provenance.shards.items() if shard not in unfinished}
            changes = [f"the shard {change}" for change in changed_contents(compared, corpus.checksums)]
            changes += [] if compared else ["none of its shards is finished here"]
        heading = f"{file.name} was predicted on another build, whose ids name other rows"
        refuse_changes(heading, changes, "Score it on that build, or predict again on this one.")

    def _require_sampled_splits(self, provenance: Provenance) -> None:
        if not set(provenance.splits) <= {*self._corpus.splits, *self._corpus.excluded_questions.values()}:
            splits = " and ".join(provenance.splits)
            raise InputError(f"The sample was drawn from {splits}, and is scored only whole. Leave out --split.")

    @cached_property
    def _current(self) -> Questions:
        return questions_of(self._corpus)

    def _by_content(self, file: Predictions, provenance: Provenance, recorded: Questions) -> Binding:
        if gone := self._corpus.excluded_questions:
            recorded = {split: {k: v for k, v in asked.items() if k not in gone} for split, asked in recorded.items()}
        # Shifted rows stay with their ids, and a question must not be parted from them.
        pairing = Pairing(recorded, self._current, may_have_moved=not self._has_shifted_rows(file))
        recorded_ids = pairing.recorded_ids
        if was_edited(file.path, provenance):
            recorded_ids = self._for_edited_file(file, provenance, pairing)
        ids = pa.array([recorded_ids.get(each) for each in self._ids], pa.large_string())
        was_asked = ids.is_valid().to_numpy(zero_copy_only=False)
        lost = (f"question {each} has another photo or wording, or is gone" for each in pairing.lost)
        if provenance.sample or not was_asked.any():
            heading = f"{file.name} was predicted on other data than {self._corpus.name}"
            refuse_changes(heading, lost, "Score it on that data, or predict again on this.")
        binding = Binding(ids, never_asked=~was_asked, sample=was_asked if provenance.sample else None)
        if provenance.begun_unchecked:
            binding.doubt = _NOT_RECORDED
        if provenance.sha256 is None:
            binding.warnings.append("predict has not finished it. Run the same command again")
        if pairing.relabelled:
            count, example = len(pairing.relabelled), pairing.relabelled[0]
            binding.warnings.append(
                f"{count:,} questions have other labels than when it was predicted, such as {example}"
            )
        return binding

    def _for_edited_file(self, file: Predictions, provenance: Provenance, pairing: Pairing) -> dict[str, str]:
        """Its answers may have been tidied, or other lines added, or it may be another file under the same name."""
        if any(now != before for now, before in pairing.recorded_ids.items()):
            raise InputError(
                f"{file.name} has changed since predict wrote it, and so have the ids of the data, so its ids could be "
                f"the old or the new. If they are the new, move {provenance_path(file.path)} away. "
                "Otherwise score it on the data as it was."
            )
        if provenance.sample:
            return pairing.recorded_ids
        lost = set(pairing.lost)
        return {each: each for each in self._ids if each not in lost}

    @cached_property
    def _has_positions_as_ids(self) -> bool:
        named = zip(self._ids, self._splits, strict=True)
        is_rows = self._corpus.source_name in _SOURCES_WITH_POSITIONS_AS_IDS
        return is_rows and any(re.fullmatch(rf"{split}_\d+", each) for each, split in named)

    def _from_first_release(self, file: Predictions, provenance: Provenance) -> Binding:
        corpus = self._corpus
        if provenance.source == corpus.source_name and set(provenance.splits).isdisjoint(corpus.splits):
            raise InputError(f"{file.name} was predicted on {' and '.join(provenance.splits)}. Check --split.")
        binding = Binding(self._by_id(file, set(provenance.splits)), np.zeros(len(self._ids), bool))
        if corpus.has_options:
            binding.warnings.append(
                "the vqagen that predicted it did not show the model the options. Predict again, or score it as it "
                "was then, with --set source.columns.choices=none"
            )
        if provenance.sample:
            sampled = corpus.sampled_questions(provenance.sample, provenance.seed, provenance.splits) or ()
            binding.sample = np.array([each in sampled for each in self._ids])
        is_same_build = corpus.signature and provenance.dataset == corpus.signature
        if not is_same_build and (self._has_positions_as_ids or (provenance.dataset and corpus.signature)):
            binding.doubt = _NOT_RECORDED
        return binding

    def _by_id(self, file: Predictions, named_splits: set[str]) -> pa.Array:
        """Ids are taken as they are, unless the source uses one in two splits."""
        ids: list[str | None] = list(self._ids)
        if "clean" in file.views:
            given = file.views["clean"].ids
            self._refuse_ids_of_more_splits(file, given)
            if self._renamed and not _any_given([self._ids[at] for at in self._renamed], given):
                ids = self._by_source_ids(file, given, named_splits)
        return pa.array(ids, pa.large_string())

    @cached_property
    def _renamed(self) -> dict[int, str]:
        """The source's id for each question that lost it to another split, by position."""
        candidates = [at for at, each in enumerate(self._ids) if "~" in each]
        notes = self._table["metadata"].take(pa.array(candidates, pa.int64())).to_pylist()
        split_of_id = dict(zip(self._ids, self._splits, strict=True)) if candidates else {}
        originals = {at: source_id(self._ids[at], metadata) for at, metadata in zip(candidates, notes, strict=True)}
        return {at: each for at, each in originals.items() if each and split_of_id.get(each) != self._splits[at]}

    def _by_source_ids(self, file: Predictions, given: pa.ChunkedArray, named_splits: set[str]) -> list[str | None]:
        meant = named_splits.intersection(self._splits)
        if named_splits and not meant and len(set(self._splits)) == 1:
            return list(self._ids)
        ids = [
            self._renamed.get(at, each) if not meant or split in meant else None
            for at, (each, split) in enumerate(zip(self._ids, self._splits, strict=True))
        ]
        shared = [each for each, count in Counter(ids).items() if each and count > 1]
        if example := _any_given(shared, given):
            splits = dict.fromkeys(split for each, split in zip(ids, self._splits, strict=True) if each == example)
            raise InputError(
                f"In {file.name}, the id {example!r} could be more than one question, of {' or '.join(splits)}. "
                "Say which split the file is for, with --split; or use the ids that vqagen gives, such as 1~2."
            )
        return ids

    def _refuse_ids_of_more_splits(self, file: Predictions, given: pa.ChunkedArray) -> None:
        """A source is renamed as it is read, so with fewer splits, 1 may be the question that the file calls 1~2."""
        if self._corpus.checksums:
            return
        suffixed = given.filter(pc.match_substring_regex(given, r"~\d+$")).to_pylist()
        known = set(self._ids) if suffixed else set()
        for each in suffixed:
            if each not in known and each.rpartition("~")[0] in known:
                raise InputError(f"{file.name} has the id {each}, so it was made with more splits. Leave out --split.")


def _any_given(ids: list[str], given: pa.ChunkedArray) -> str | None:
    found = given.filter(pc.is_in(given, pa.array(ids, pa.large_string())))
    return found[0].as_py() if len(found) else None
