"""A question family that changes the label."""

from vqagen.core.records import Label, Shift
from vqagen.shifts.family import QuestionFamily, QuestionVariant


class Opposites(QuestionFamily):
    name = "opposite"

    @classmethod
    def shifts(cls, recipe):
        return [Shift("denial", cls.name)]

    def applies_to(self, question, shift):
        return question.answer is not None

    def finish(self, photo, result):
        for question in photo.questions:
            if question.answer in ("yes", "no"):
                text = question.text.replace("Is it", "Is it anything but")
                answer = "no" if question.answer == "yes" else "yes"
            else:
                text, answer = f"Is it anything but {question.answer}?", "no"
            label = Label(answer, [answer] * len(question.answers))
            yield QuestionVariant("denial", question.question_id, text, label, made_from=[question.question_id])
