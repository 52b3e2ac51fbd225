"""From verdicts to each shift's validity, and into the dataset's records."""

import logging
from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from scipy.stats import binomtest

from vqagen.audit.sample import CONTROL, WRONG_LABEL, Item
from vqagen.core.errors import InputError
from vqagen.core.hashing import digest
from vqagen.core.storage import json_lines
from vqagen.core.tables import Table
from vqagen.dataset.built import Built
from vqagen.dataset.card import publish_manifest
from vqagen.dataset.folder import AUDITS, open_dataset
from vqagen.dataset.lock import locked
from vqagen.dataset.manifest import Audit, AuditedShift, Validity, signature_of

# A judge whose share of yes differs by less between right labels and wrong ones can hardly tell them apart.
_LEAST_DISCERNMENT = 50
_MOST_WITHOUT_VERDICT = 0.1
log = logging.getLogger("vqagen")


class Judged(NamedTuple):
    judge: str
    seed: int
    per_shift: int
    splits: list[str]
    items: list[Item]
    verdicts: Sequence[bool | None]
    identity: str
    """The model, or the page. Its audit of the same rows takes the place of an earlier one."""
    agreement: float | None = None
    """Krippendorff's alpha, among several people."""


def _validity(verdicts: Iterable[bool | None]) -> Validity:
    """With Wilson's 95% interval."""
    every = list(verdicts)
    valid, rows = every.count(True), len(every) - every.count(None)
    if not rows:
        return Validity(rows=0, valid=None, interval=None, without_verdict=len(every))
    interval = [round(100 * float(bound), 1) for bound in binomtest(valid, rows).proportion_ci(method="wilson")]
    return Validity(rows=rows, valid=round(100 * valid / rows, 1), interval=interval, without_verdict=len(every) - rows)


def _is_below(some: Validity, others: Validity) -> bool:
    return bool(some["interval"] and others["interval"] and some["interval"][1] < others["interval"][0])


def summarise(judged: Judged, excluded_rows: int) -> Audit:
    by_shift, by_risk = defaultdict(list), defaultdict(list)
    for item, verdict in zip(judged.items, judged.verdicts, strict=True):
        by_shift[item.side, item.shift, item.severity].append(verdict)
        if item.side == "image":
            by_risk["flagged" if item.answer_risk else "not flagged"].append(verdict)
    control, wrong_labels = (_validity(by_shift.pop((side, side, None), [])) for side in (CONTROL, WRONG_LABEL))
    shifts = []
    for side, shift, severity in sorted(by_shift, key=lambda key: (key[0], key[1], key[2] or 0)):
        found = _validity(by_shift[side, shift, severity])
        shifts.append(
            AuditedShift(side=side, shift=shift, severity=severity, **found, below_control=_is_below(found, control))
        )
    return Audit(
        judge=judged.judge,
        seed=judged.seed,
        per_shift=judged.per_shift,
        splits=judged.splits,
        excluded_rows=excluded_rows,
        control=control,
        wrong_labels=wrong_labels,
        shifts=shifts,
        by_risk={name: _validity(by_risk[name]) for name in sorted(by_risk)},
        agreement=judged.agreement,
        warnings=list(_warnings(control, wrong_labels, list(judged.verdicts))),
        verdicts=f"{AUDITS}/{digest(judged.identity, sorted(map(str, judged.items)))[:16]}.jsonl",
    )


def _warnings(control: Validity, wrong_labels: Validity, verdicts: list[bool | None]) -> Iterable[str]:
    right, wrong = control["valid"], wrong_labels["valid"]
    if right is None or wrong is None:
        yield "A control has no verdicts, so this judge may be unable to tell a right label from a wrong one."
    elif right - wrong < _LEAST_DISCERNMENT:
        yield (
            f"This judge passes {right:.0f}% of the source's labels and {wrong:.0f}% of wrong ones, so its figures say "
            "little about the rows."
        )
    if verdicts.count(None) > _MOST_WITHOUT_VERDICT * len(verdicts):
        yield f"{verdicts.count(None):,} of {len(verdicts):,} rows got no yes or no, and are left out."


def record(corpus: Built, judged: Judged) -> Audit:
    """Beside any others, in the manifest and the card."""
    audit = summarise(judged, corpus.manifest["excluded"]["rows"] if "excluded" in corpus.manifest else 0)
    pairs = zip(judged.items, judged.verdicts, strict=True)
    with locked(corpus.dataset):
        dataset, manifest = open_dataset(corpus.dataset.url)
        if signature_of(manifest) != corpus.signature:
            raise InputError(f"{dataset.url} was built again during the audit. Run it again.")
        dataset.write(audit["verdicts"], json_lines(item._asdict() | {"valid": verdict} for item, verdict in pairs))
        others = [each for each in manifest.get("audits", []) if each["verdicts"] != audit["verdicts"]]
        for replaced in (each for each in manifest.get("audits", []) if each not in others):
            log.warning("This replaces the audit of the same rows by %s.", replaced["judge"])
        publish_manifest(dataset, {**manifest, "audits": [*others, audit]})
    return audit


def audit_table(audit: Audit) -> Table:
    def row(name: str, found: Validity, note: str | None = None) -> list[object]:
        return [name, found["rows"], {"value": found["valid"], "interval": found["interval"]}, note or ""]

    rows = [row("clean (control)", audit["control"]), row("clean, with a wrong label", audit["wrong_labels"])]
    for each in sorted(audit["shifts"], key=lambda each: each["valid"] or 0):
        name = f"{each['shift']} {each['severity'] or ''}".strip()
        rows.append(row(name, each, "below the control" * each["below_control"]))
    rows += [row(f"shifted images, risk {name}", found) for name, found in audit["by_risk"].items()]
    return Table(f"Labels that hold, by {audit['judge']}", ["rows of", "judged", "valid, %", "note"], rows, 1)
