import pytest

from tests.sources import QUESTIONS, edit_records, questions_path
from vqagen import InputError
from vqagen.checks.language import other_language, require_english

FOREIGN = {"de": "Was liegt links neben dem Teller?", "hi": "मेज़ पर क्या रखा है?", "zh": "桌子上有什么东西"}
ENGLISH = [text for text, _ in QUESTIONS]


def ask_everywhere(data, question):
    for split in ("train", "val"):
        edit_records(questions_path(data, split), lambda records: [r.update(question=question) for r in records])


@pytest.mark.parametrize("question", FOREIGN.values())
def test_a_source_in_another_language_stops_before_any_text_shift(build, data, out, llm, question):
    ask_everywhere(data, question)
    for options in ({}, {"dry_run": True}, {"settings": {"guard.enabled": False}}):
        with pytest.raises(InputError, match=r"not in English.*--question-shifts none") as caught:
            build(question_shifts="british_critic", llm_url=llm.url, **options)
        assert question in str(caught.value)
    assert llm.requests == [] and not out.exists()


def test_its_images_can_still_be_shifted(build, data):
    ask_everywhere(data, FOREIGN["de"])
    assert build()["counts"]["rows"] == 20


def test_a_bilingual_source_stops_but_a_stray_question_does_not():
    require_english([*ENGLISH * 4, FOREIGN["de"]])
    with pytest.raises(InputError, match="3 of the 8"):
        require_english([*ENGLISH, *FOREIGN.values()])


@pytest.mark.parametrize(
    "question",
    [
        'Does the sign say "Einbahnstraße, Durchfahrt verboten"?',
        "WHAT COLOR IS THE BUS",
        "Is the zebra hot?",
        "Why?",
        "2 + 2 = ?",
    ],
)
def test_short_shouted_and_quoting_questions_are_english(question):
    assert other_language(question) is None
