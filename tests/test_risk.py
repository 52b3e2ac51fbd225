import pytest

from vqagen.checks.risk import RiskRules
from vqagen.core.recipe import load_recipe
from vqagen.core.records import UNSHIFTED, Question, Shift
from vqagen.core.settings import Recipe
from vqagen.shifts.selection import all_shifts, select_shifts


def risk(question, shift, severity=3, **settings):
    recipe = load_recipe("full", settings)
    rules, is_style = RiskRules(recipe, all_shifts(recipe).images), shift == "art"
    return rules.risk(
        rules.about(Question("1", question)),
        Shift(shift, "style" if is_style else "corruption"),
        None if is_style else severity,
    )


@pytest.mark.parametrize(
    ("question", "shift", "expected"),
    [
        ("What season is it?", "snow", "weather"),
        ("What season is it?", "pixelate", None),
        ("Is the train moving?", "snow", None),
        ("Is he wearing a rain coat?", "fog", None),
        ("What time of day is it?", "brightness", "lighting"),
        ("What is on the night stand?", "brightness", None),
        ("Is the picture blurry?", "defocus_blur", "appearance"),
        ("Is this a painting?", "art", "appearance"),
        ("What color is the bus?", "art", None),
        ("What does the sign say?", "pixelate", "text"),
        ("Would you say he is tall?", "pixelate", None),
    ],
)
def test_risk_rules(question, shift, expected):
    assert risk(question, shift) == expected


def test_risk_depends_on_severity_colour_transfer_and_the_users_rules(tmp_path):
    assert risk("What does the sign say?", "pixelate", severity=1) is None
    assert risk("What color is the bus?", "art", **{"style.keep_colors": False}) == "color"
    (tmp_path / "rules.toml").write_text('[[rules]]\nrisk = "count"\nshifts = ["fog"]\nquestion = "how many"')
    assert risk("How many cats?", "fog", **{"risk.file": tmp_path / "rules.toml"}) == "count"


def test_on_a_document_the_questions_words_do_not_matter():
    recipe = load_recipe("full")
    shifts = all_shifts(recipe).images
    rules = RiskRules(recipe, shifts)
    about = rules.about(Question("1", "Who paid?", has_small_text=True))
    spared = [shift.name for shift in shifts if not rules.risk(about, shift, 3 if shift.has_severity else None)]
    assert sorted(spared) == ["brightness", "contrast", "saturate", "spatter"]
    assert rules.risk(about, Shift("defocus_blur", "corruption"), 1) == "text"
    assert rules.risk(about, Shift("a_plugin", "corruption"), 1) == "text"
    assert rules.risk(about, UNSHIFTED, None) is None


def test_options_can_make_a_question_sensitive():
    recipe = load_recipe("full")
    rules = RiskRules(recipe, all_shifts(recipe).images)
    about = rules.about(Question("1", "Which is true?", choices=["It is foggy", "It is not"]))
    assert rules.risk(about, Shift("fog", "corruption"), 3) == "weather"


@pytest.mark.parametrize(
    ("question", "shift", "severity", "risk"),
    [
        ("Is she wearing a ring?", "zoom_blur", 2, "small_object"),
        ("Is she wearing a ring?", "glass_blur", 2, None),
        ("What is in the background?", "watercolor", None, "small_object"),
        ("What is in the background?", "brightness", 5, None),
        ("Is the train moving?", "motion_blur", 3, "motion"),
        ("What animal is this?", "zoom_blur", 3, None),
        ("What animal is this?", "zoom_blur", 5, "obscured"),
    ],
)
def test_fine_detail_is_flagged_unless_the_build_began_without_that(question, shift, severity, risk):
    [chosen] = select_shifts(Recipe(image_shifts=shift)).images
    today, earlier = (RiskRules(Recipe(), [], of_detail=each) for each in (True, False))
    assert today.risk(today.about(Question("1", question)), chosen, severity) == risk
    assert earlier.risk(earlier.about(Question("1", question)), chosen, severity) is None
