"""One question's rows: which of its variants are used, which meet, and the label that is true of each pair."""

import json
from collections.abc import Mapping

from vqagen.checks.leaks import favours_an_option
from vqagen.checks.order import text_fault
from vqagen.checks.risk import RiskRules
from vqagen.core.records import NONE, UNSHIFTED, Photo, Question, Rewrite, Shift
from vqagen.core.text import can_be_rewritten, wording
from vqagen.dataset.manifest import ShardMaking, as_reject
from vqagen.dataset.schema import MADE_FROM_KEY, NEGATED_KEY, NOT_REWRITTEN_KEY, PIVOT_KEY, REMOVED_KEY, Row, dotless
from vqagen.shifts.family import Family, QuestionFamily, QuestionVariant, RewritingFamily
from vqagen.shifts.selection import Selection, all_shifts, select_shifts, severities_of
from vqagen.stages.bundles import Bundle, StoredImage
from vqagen.stages.job import Job
from vqagen.stages.pairing import ShiftPair, pair_shifts, parted

Rewrites = dict[tuple[str, str], Rewrite]
"""The accepted ones, by text and shift."""
_Images = dict[str, list[StoredImage]]
"""By shift: one, or one for each severity."""


class RowMaker:
    def __init__(
        self, job: Job, split: str, families: Mapping[str, Family], rewrites: Rewrites, receipt: ShardMaking
    ) -> None:
        """What is left out is counted in `receipt`."""
        self._recipe, self._selection, self._families = job.recipe, select_shifts(job.recipe, split), families
        self._rewrites, self._receipt = rewrites, receipt
        known = all_shifts(job.recipe).images
        self._risks = RiskRules(job.recipe, known, self._selection.images, job.flags_lost_detail)

    def rows(self, photo: Photo, question: Question, bundle: Bundle) -> list[Row]:
        assert bundle.source_image is not None
        question = self._marked_if_too_long(question)
        images, texts = self._images(question, bundle), self._texts(question, bundle)
        offered = Selection(
            images=[shift for shift in self._selection.images if shift.name in images] or [UNSHIFTED],
            questions=self._slots(question, texts) or [UNSHIFTED],
        )
        pairs = pair_shifts(offered, texts, self._recipe.seed, question.question_id)
        images[NONE] = [StoredImage(NONE, bundle.source_image)]
        texts[NONE] = QuestionVariant(NONE, question.question_id, question.text)
        rules = self._risks.about(question)

        def can_meet(pair: ShiftPair) -> bool:
            text = texts[pair.question.name]
            shifted = images[pair.image.name]
            return all(self._label_is_sure(photo, question, pair.image, image, text) for image in shifted)

        rows = []
        for number, pair in enumerate(parted(pairs, can_meet)):
            for image in images[pair.image.name]:
                risk = self._risks.risk(rules, pair.image, image.severity)
                if risk and self._recipe.risk.action == "drop":
                    self._receipt["dropped_for_risk"] += 1
                    continue
                row_id = f"{dotless(question.question_id)}-{number:02d}" + (
                    f"s{image.severity}" if image.severity else ""
                )
                about = {
                    "id": row_id,
                    "image_id": photo.image_id,
                    "source_image": bundle.source_image,
                    "answer_risk": risk,
                }
                rows.append(about | _cells(question, pair, image, texts[pair.question.name]))
        return rows

    def _marked_if_too_long(self, question: Question) -> Question:
        families = (self._families.get(shift.family) for shift in self._selection.questions)
        if can_be_rewritten(question.text) or not any(isinstance(family, RewritingFamily) for family in families):
            return question
        self._receipt["not_rewritten"] += 1
        notes = json.loads(question.metadata or "{}") | {NOT_REWRITTEN_KEY: "too_long"}
        return question._replace(metadata=json.dumps(notes))

    def _applicable(self, shifts: list[Shift], question: Question) -> list[Shift]:
        real = (shift for shift in shifts if shift != UNSHIFTED)
        return [shift for shift in real if self._families[shift.family].applies_to(question, shift.name)]

    def _slots(self, question: Question, texts: Mapping[str, QuestionVariant]) -> list[Shift]:
        """A rejected rewrite keeps its slot, for another to fill. A shift that goes by rule has one only if it fits."""
        shifts = self._applicable(self._selection.questions, question)
        return [
            each for each in shifts if each.name in texts or isinstance(self._families[each.family], RewritingFamily)
        ]

    def _images(self, question: Question, bundle: Bundle) -> _Images:
        """An image that was made for this question goes before one that serves all."""
        usable = [image for image in bundle.images if image.question_id is None]
        usable += [image for image in bundle.images if image.question_id == question.question_id]
        found = {(image.shift, image.severity): image for image in usable}
        images = {}
        for shift in self._applicable(self._selection.images, question):
            keys = [(shift.name, severity) for severity in severities_of(shift, self._recipe.severity)]
            if present := [found[key] for key in keys if key in found]:
                images[shift.name] = present
        return images

    def _texts(self, question: Question, bundle: Bundle) -> dict[str, QuestionVariant]:
        """By shift, each variant that passes the checks which need the answer, or other families' variants."""
        made = {variant.shift: variant for variant in bundle.questions if variant.question_id == question.question_id}
        accepted: dict[str, QuestionVariant] = {}
        forms = set()
        reused = self._recipe.reused.question_shifts
        # Of two that read alike, the one that was there first stays.
        for shift in sorted(self._applicable(self._selection.questions, question), key=lambda s: s.name not in reused):
            self._receipt["slots"][shift.name] += 1
            variant, fault = self._checked_variant(question, shift, made)
            if variant is None:
                continue
            if not fault and variant.label is None and favours_an_option(question.text, variant.text, question.choices):
                fault = "favours_option"
            # Punctuation or case may be all that a rule changes.
            is_by_rule = isinstance(self._families[shift.family], QuestionFamily)
            form = variant.text if is_by_rule else wording(variant.text)
            if fault or form in forms:
                self._reject(question, variant, fault or "duplicate")
            else:
                accepted[shift.name] = variant
                forms.add(form)
                self._receipt["accepted"][shift.name] += 1
        return accepted

    def _checked_variant(
        self, question: Question, shift: Shift, made: dict[str, QuestionVariant]
    ) -> tuple[QuestionVariant | None, str | None]:
        """The question's variant for this shift, if it has one, and why that is rejected, if it is."""
        if shift.name in self._recipe.reused.question_shifts:
            return made.get(shift.name), None
        family = self._families[shift.family]
        if isinstance(family, QuestionFamily) and shift.name in made:
            return made[shift.name], family.fault(question, made[shift.name])
        if isinstance(family, RewritingFamily) and (rewrite := self._rewrites.get((question.text, shift.name))):
            # Checking only the right option would let the wrong ones' words through, which tells as much.
            answer = None if question.choices else question.answer
            return family.variant(question, rewrite), self._fault_given(question, rewrite.rewrite, answer)
        return None, None

    def _fault_given(self, question: Question, rewrite: str, answer: str | None) -> str | None:
        return text_fault(question.text, rewrite, answer) if self._recipe.guard.enabled else None

    def _reject(self, question: Question, variant: QuestionVariant, reason: str) -> None:
        stored = self._rewrites.get((question.text, variant.shift))
        rewrite = Rewrite(question.text, variant.shift, variant.text, 0.0, reason, stored.pivot if stored else None)
        self._receipt["rejected"].append(as_reject(rewrite, reason, question.question_id))

    def _label_is_sure(
        self, photo: Photo, question: Question, shift: Shift, image: StoredImage, text: QuestionVariant
    ) -> bool:
        if shift == UNSHIFTED or text.shift == NONE:
            return True
        if text.label is None:
            # It asks what the source asks, so the image's label holds, unless these words give it away.
            return image.label is None or self._fault_given(question, text.text, image.label.answer) != "leaks_answer"
        # This is another question. An image that was made for the source's says nothing about it.
        if image.question_id is not None:
            return False
        asked = question._replace(text=text.text, answer=text.label.answer, answers=text.label.answers)
        if not self._families[shift.family].applies_to(asked, shift.name):
            return False
        # A row has one answer_risk, which the image view shows beside the source's question.
        # The rules know questions' own words, so they are asked about each one behind this text too.
        behind = [each for each in photo.questions if each.question_id in (text.made_from or ())]
        own, *others = (
            self._risks.risk(self._risks.about(each), shift, image.severity) for each in (question, asked, *behind)
        )
        return set(filter(None, others)) == set(filter(None, [own]))


def _cells(question: Question, pair: ShiftPair, image: StoredImage, text: QuestionVariant) -> Row:
    label, relabelled_by = (image.label, "image") if image.label else (text.label, "question")
    return {
        "question_id": question.question_id,
        "image": image.file,
        "question": text.text,
        "source_question": question.text,
        "answer": label.answer if label else question.answer,
        "answers": label.answers if label else question.answers,
        "source_answer": question.answer,
        "source_answers": question.answers,
        "choices": question.choices,
        "context": question.context,
        "answer_type": question.answer_type,
        "question_type": question.question_type,
        "metadata": _metadata(question, image, text),
        "image_shift": pair.image.name,
        "image_family": pair.image.family,
        "question_shift": pair.question.name,
        "question_family": pair.question.family,
        "severity": image.severity,
        "relabelled_by": relabelled_by if label else None,
    }


def _metadata(question: Question, image: StoredImage, text: QuestionVariant) -> str | None:
    notes = {
        PIVOT_KEY: text.pivot,
        MADE_FROM_KEY: text.made_from,
        NEGATED_KEY: text.negated,
        REMOVED_KEY: image.removed,
    }
    added = {key: value for key, value in notes.items() if value}
    return json.dumps(json.loads(question.metadata or "{}") | added) if added else question.metadata
