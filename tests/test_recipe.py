import pytest

from vqagen import InputError
from vqagen.core.recipe import load_recipe
from vqagen.shifts.selection import select_shifts


def names(split=None, **settings):
    return [[shift.name for shift in shifts] for shifts in select_shifts(load_recipe("full", settings), split)]


def test_defaults_are_nineteen_and_nineteen():
    assert [len(shifts) for shifts in names()] == [19, 19]


def test_selection_by_name_and_family_ignores_order():
    images, questions = names(image_shifts="style, spatter,fog", question_shifts="british_critic,translation")
    assert images == ["fog", "spatter", "dramatic", "art", "watercolor", "cartoon"]
    assert questions == ["translation_1", "translation_2", "translation_3", "translation_4", "british_critic"]


def test_unseen_protocol_shares_only_translation():
    train, val = names("train", protocol="unseen"), names("val", protocol="unseen")
    held_back = {
        "glass_blur",
        "jpeg_compression",
        "impulse_noise",
        "frost",
        "elastic_transform",
        "watercolor",
        "cartoon",
    }
    assert set(val[0]) == held_back
    assert set(train[0]) == set(names()[0]) - held_back
    assert set(train[1]) & set(val[1]) == {f"translation_{number}" for number in range(1, 5)}
    assert [name for name in val[1][4:] if "elementary" in name or "college" in name] == val[1][4:]
    assert (len(train[1]), len(val[1])) == (13, 10)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"image_shifts": "fogg"}, "Did you mean 'fog'"),
        ({"image_shifts": "none,fog"}, "cannot be combined"),
        ({"question_shifts": "fog"}, "Unknown question shift"),
        ({"style.alfa": 1}, "Did you mean 'style.alpha'"),
        ({"style.alpha": 2}, "style.alpha: Input should be less"),
        ({"severity": "1,6"}, "severity"),
        ({"style.images.fog": "x.png"}, "cannot name a style"),
        ({"protocol": "unseen", "image_shifts": "fog"}, "leaves val no image shift"),
        ({"llm.url": "localhost:8080"}, "give a URL"),
    ],
)
def test_bad_settings_are_named(settings, message):
    with pytest.raises(InputError, match=message):
        names("val", **settings)


def test_a_lowered_threshold_is_not_overruled_by_a_default_certainty():
    lowered = load_recipe("small", {"guard.threshold": "0.3", "personas.certainty": 0.5})
    assert (lowered.translation.certainty, lowered.personas.certainty) == (0, 0.5)
    assert load_recipe("small", {"guard.threshold": 0.8}).translation.certainty == 0.99


def test_credentials_in_a_url_are_refused_and_not_repeated():
    with pytest.raises(InputError, match="OPENAI_API_KEY") as caught:
        load_recipe("full", {"llm.url": "http://me:hunter2@localhost/v1"})
    assert "hunter2" not in str(caught.value)


def test_a_file_extends_a_recipe_and_its_paths_are_relative_to_it(tmp_path):
    text = 'extends = "small"\nseverity = [5, 1]\nseed = 1\n[style.images]\nink = "ink.png"\n'
    (tmp_path / "mine.toml").write_text(text, encoding="utf-8-sig", newline="\r\n")
    recipe = load_recipe(str(tmp_path / "mine.toml"), {"seed": "9"})
    assert (recipe.style.weights, recipe.severity, recipe.seed) == ("compact", (1, 5), 9)
    assert recipe.style.images == {"ink": str(tmp_path / "ink.png")}


def test_a_persona_file_adds_shifts(tmp_path):
    (tmp_path / "more.toml").write_text('[personas.pirate]\ndescription = "a pirate"\n')
    assert names(**{"personas.file": tmp_path / "more.toml"})[1][-1] == "pirate"


@pytest.mark.parametrize("text", ["severity = " + "[" * 600 + "]" * 600, "a." * 600 + "a = 1", "a." * 3000 + "a = 1"])
def test_a_recipe_nested_too_deeply_gets_a_message(tmp_path, text):
    (tmp_path / "deep.toml").write_text(text)
    with pytest.raises(InputError, match=r"Cannot read the recipe"):
        load_recipe(str(tmp_path / "deep.toml"))
