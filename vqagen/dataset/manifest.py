"""The JSON records that describe a dataset. Keys that an earlier release did not write are NotRequired."""

from typing import Any, Literal, NotRequired, TypedDict, cast

from vqagen.checks.strength import StrengthReport
from vqagen.core.hashing import digest
from vqagen.core.metrics.accuracy import Mode
from vqagen.core.metrics.keys import Metric, Scoring
from vqagen.core.metrics.priors import PriorFigures
from vqagen.core.records import Rewrite, Skipped

# Files that come back from elsewhere name their build under this key, by so many digits of its signature.
BUILD_KEY, SHORT_SIGNATURE = "vqagen_build", 16


class ShardEntry(TypedDict):
    rows: int
    bytes: int
    sha256: str | None
    """None for a shard without rows, which has no file."""
    views: dict[str, int]
    built_sha256: NotRequired[str]
    """That before rows were first excluded. Predictions go by it, since ids keep their meaning."""
    excluded_sha256: NotRequired[str]
    """That of the file which holds its excluded rows."""


class SkippedItem(TypedDict):
    split: str
    image_id: str | None
    question_id: str | None
    reason: str


class Reject(TypedDict):
    original: str
    shift: str
    rewrite: str
    score: float
    reason: str
    pivot: NotRequired[str | None]
    question_id: str | None
    """None if it was rejected for every question with that text."""


class PhotoDigest(TypedDict):
    image_id: str
    file_name: str
    sha256: str


class ShardContents(ShardEntry):
    photos: int
    questions: int
    expanded_bytes: int
    image_shifts: dict[str, int]
    question_shifts: dict[str, int]
    answer_risks: dict[str, int]
    strength: NotRequired[dict[str, dict[str, dict[str, Any]]]]
    """By family and shift, the fields of a `Tally`."""
    relabelled: NotRequired[int]
    with_options: NotRequired[int]


class ShardMaking(TypedDict):
    """What went into a shard, and what was left out of it."""

    dropped_for_risk: int
    slots: dict[str, int]
    """For each question shift, the questions that wanted it."""
    accepted: dict[str, int]
    skipped: list[SkippedItem]
    rejected: list[Reject]
    photo_sizes: dict[str, int]
    photo_digests: NotRequired[list[PhotoDigest]]
    not_rewritten: NotRequired[int]
    declined: NotRequired[dict[str, dict[str, int]]]
    small_text: NotRequired[list[str]]
    """The ids of its questions about documents and the like."""
    absent_photos: NotRequired[list[str]]
    """Excluded ones that the reader of a release did not have. Their rows keep their places, without images."""
    same_images: NotRequired[int]
    other_images: NotRequired[dict[str, int]]
    """Of those that were made again from a release. The others are by shift."""


class Receipt(ShardContents, ShardMaking):
    excluded_ids: NotRequired[list[str]]


class Excluded(TypedDict):
    rows: int
    reasons: dict[str, int]
    """Rows, by the reason of the first exclusion that takes them."""


class SourceCredit(TypedDict):
    name: str
    credit: str
    # A build without these read its source as the first release did, with no options or context.
    metric: NotRequired[Metric]
    mode: NotRequired[Mode]
    circular: NotRequired[bool]


class ChosenShifts(TypedDict):
    image_shifts: list[str]
    question_shifts: list[str]


class ModelRevision(TypedDict):
    name: str
    revision: str


class Placement(TypedDict):
    device: str
    precision: str


class Counts(TypedDict):
    rows: int
    photos: int
    questions: int
    bytes: int
    expanded_bytes: int
    dropped_for_risk: int
    skipped: int
    splits: dict[str, int]
    views: dict[str, int]
    image_shifts: dict[str, int]
    question_shifts: dict[str, int]
    answer_risks: dict[str, int]
    relabelled: NotRequired[int]
    with_options: NotRequired[int]
    """Questions, not rows."""
    not_rewritten: NotRequired[int]
    """Questions that are too long to be."""


class Acceptance(TypedDict):
    questions: int
    accepted: int
    rate: float
    rejections: dict[str, int]


class LLMUsage(TypedDict):
    model: str
    requests: int
    input_tokens: int
    output_tokens: int


class Setup(TypedDict):
    vqagen_version: str
    recipe: dict[str, Any]
    """The settings of the version that wrote it, which may lack some of today's."""
    models: dict[str, ModelRevision]
    libraries: dict[str, str]
    fingerprint: dict[str, str]


class EarlierPart(Setup):
    shards: list[str]
    rewrites: list[str]


class Validity(TypedDict):
    """Of one kind of row, in percent."""

    rows: int
    """Those that have a verdict."""
    valid: float | None
    interval: list[float] | None
    without_verdict: int


class AuditedShift(Validity):
    side: str
    shift: str
    severity: int | None
    below_control: bool


class Audit(TypedDict):
    judge: str
    seed: int
    per_shift: int
    splits: list[str]
    excluded_rows: int
    """As it was then."""
    control: Validity
    wrong_labels: Validity
    """Clean rows that were shown with a wrong label. A good judge finds none of them valid."""
    shifts: list[AuditedShift]
    by_risk: dict[str, Validity]
    agreement: float | None
    warnings: list[str]
    verdicts: str
    """The file that has each row's."""


class MadeFrom(Setup):
    """The build or release that `--from` named, and how it was set up."""

    name: str
    kind: Literal["build", "release"]
    signature: str | None
    llm: LLMUsage | None
    made_from: NotRequired["MadeFrom"]
    exclusions: str
    """A digest of its list."""
    added: list[str]
    photos: int
    unmatched_photos: int
    other_libraries: dict[str, dict[str, str]]
    """Of those that make pixels, the versions `then` and `now`."""
    same_images: NotRequired[int]
    other_images: NotRequired[dict[str, int]]


class Manifest(Setup):
    format: str
    format_version: int
    complete: bool
    build_id: str
    source: SourceCredit
    splits: list[str]
    limit: int | None
    seed: int
    shifts: ChosenShifts
    planned_shards: dict[str, int]
    """The rows expected of each."""
    made_earlier: NotRequired[list[EarlierPart]]
    made_from: NotRequired[MadeFrom]
    # The rest come when the build is complete.
    counts: NotRequired[Counts]
    acceptance: NotRequired[dict[str, Acceptance]]
    declined: NotRequired[dict[str, dict[str, int]]]
    """By shift and reason, the questions for which it made no row."""
    excluded: NotRequired[Excluded]
    audits: NotRequired[list[Audit]]
    excluding: NotRequired[bool]
    """True while the shards are being brought in line with the list of exclusions."""
    strength: NotRequired[StrengthReport]
    priors: NotRequired[PriorFigures]
    devices: NotRequired[dict[str, list[Placement]]]
    llm: NotRequired[LLMUsage | None]
    shards: NotRequired[dict[str, ShardEntry]]


def shard_entry(receipt: ShardEntry) -> ShardEntry:
    return cast(ShardEntry, {key: value for key, value in receipt.items() if key in ShardEntry.__annotations__})


def built_checksum(entry: ShardEntry) -> str | None:
    return entry.get("built_sha256", entry["sha256"])


def signature_of(manifest: Manifest) -> str | None:
    """Differs between complete builds whose ids name other rows. Exclusions leave it as it is."""
    checksums = {shard: built_checksum(entry) for shard, entry in manifest.get("shards", {}).items()}
    return digest(checksums) if checksums else None


def read_as_first_release(manifest: Manifest) -> bool:
    return "metric" not in manifest["source"]


def scoring_of(manifest: Manifest) -> Scoring:
    source = manifest["source"]
    return (
        Scoring() if read_as_first_release(manifest) else Scoring(source["metric"], source["mode"], source["circular"])
    )


def skipped_item(item: Skipped) -> SkippedItem:
    return SkippedItem(split=item.split, image_id=item.image_id, question_id=item.question_id, reason=item.reason)


def as_reject(rewrite: Rewrite, reason: str, question_id: str | None = None) -> Reject:
    return Reject(
        original=rewrite.original,
        shift=rewrite.shift,
        rewrite=rewrite.rewrite,
        score=rewrite.score,
        reason=reason,
        pivot=rewrite.pivot,
        question_id=question_id,
    )
