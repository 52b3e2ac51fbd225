"""Which keys of a prediction hold its id and its answer. Where two could, the user must choose."""

from collections.abc import Collection
from typing import NamedTuple

from vqagen.core.text import name_words

ID_KEYS, ANSWER_KEYS = ("id", "question_id", "questionId"), ("answer", "prediction", "text")
VIZWIZ_ID_KEY = "image"
_SPELLINGS_OF_ID = {"id", "questionid", "qid", "qaid", "quesid"}


def _vocabulary(words: str) -> frozenset[str]:
    return frozenset(words.split())


# Other keys are judged by the words in their names.
_NUMBERING = _vocabulary("id uid uuid idx index")
_NUMBERED_OTHERWISE = _vocabulary("image img photo video answer model request batch run prompt category class")
_ENDS_A_MEASURE = _NUMBERING | _vocabulary(
    "ids type score scores prob probability logprob confidence conf time seconds ms tokens length path file risk reason"
)
_FROM_THE_DATASET = _vocabulary(
    "gt gold true truth ground reference ref target correct expected label labels answers multiple choice choices "
    "options source question prompt input instruction hint context ocr is"
)
_LIKE_A_PREDICTION = _vocabulary(
    "answer ans prediction predictions pred preds predict predicted text response responses resp resps output outputs "
    "completion generation generated reply result guess hypothesis"
)
_ABOUT_THE_RUN = _vocabulary(
    "model name image img question category split view shift family error cut date dataset rotation vqagen build"
)


class KeyChoice(NamedTuple):
    """What the user said, with --id-key and --answer-key."""

    id: str | None = None
    answer: str | None = None


class Layout(NamedTuple):
    """How to read the records that have one set of keys."""

    id_key: str
    answer_key: str
    rival_ids: list[str]
    """Keys that could be the id too. They must hold the same value."""
    other_numberings: list[str]
    """Keys such as sample_id. They are rivals only if they hold ids of the dataset."""
    rival_answers: list[str]
    unknown: list[str]
    """Keys whose names do not say what they hold."""


def _chosen(keys: Collection[str], usual: tuple[str, ...], what: str) -> str:
    found = next((key for key in usual if key in keys), None)
    if found is None:
        listed = ", ".join(map(repr, list(keys)[:20])) or "none"
        raise ValueError(
            f"it has no {what} under {' or '.join(usual)}. Its keys are {listed}. Name one with --{what}-key"
        )
    return found


def layout_of(keys: Collection[str], choice: KeyChoice) -> Layout:
    """Raises ValueError. A key that the user named for the answer may be absent, which leaves a row unanswered."""
    id_key = _chosen(keys, (choice.id,) if choice.id else (*ID_KEYS, VIZWIZ_ID_KEY), "id")
    answer_key = choice.answer or _chosen(keys, ANSWER_KEYS, "answer")
    others = [key for key in keys if key not in (id_key, answer_key)]
    ids, answers = [] if choice.id else others, [] if choice.answer else others
    return Layout(
        id_key=id_key,
        answer_key=answer_key,
        rival_ids=[key for key in ids if "".join(name_words(key)) in _SPELLINGS_OF_ID],
        other_numberings=[key for key in ids if id_key == "id" and _is_numbering(key)],
        rival_answers=[key for key in answers if is_like_a_prediction(key)],
        unknown=[key for key in answers if not is_like_a_prediction(key) and not _is_known(key)],
    )


def _is_numbering(key: str) -> bool:
    words = name_words(key)
    return bool(words) and words[-1] in _NUMBERING and _NUMBERED_OTHERWISE.isdisjoint(words)


def _is_known(key: str) -> bool:
    """Such as answer_id, gt_answer or image_shift."""
    words = name_words(key)
    if not words:
        return False
    is_dataset_field = _FROM_THE_DATASET.issuperset(set(words) - {"answer", "text"}) and _FROM_THE_DATASET & set(words)
    is_id = "".join(words) in _SPELLINGS_OF_ID
    return words[-1] in _ENDS_A_MEASURE or is_id or bool(is_dataset_field) or _ABOUT_THE_RUN.issuperset(words)


def is_like_a_prediction(key: str) -> bool:
    return not _is_known(key) and not _LIKE_A_PREDICTION.isdisjoint(name_words(key))


def two_keys(what: str, first: str, second: str) -> ValueError:
    return ValueError(
        f"{first!r} and {second!r} could each be the {what}. Add --{what}-key {first} or --{what}-key {second}"
    )
