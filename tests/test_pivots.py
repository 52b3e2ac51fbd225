import json
import shutil

import pytest

import vqagen
from tests.sources import lines_of, rows_of
from vqagen import InputError
from vqagen.core.recipe import load_recipe
from vqagen.core.settings import TranslationSettings
from vqagen.models.hub import find_model
from vqagen.shifts.translation.round_trips import Translator


@pytest.mark.parametrize("value", ["fr,de", " fr, de ", ["fr", "de"]])
def test_pivots_may_be_written_in_several_ways(value):
    assert load_recipe("full", {"translation.pivot": value}).translation.pivot == "fr,de"


@pytest.mark.parametrize("value", ["", "fr de", "fr;de", "fr,fr", "en", "fr,de,es,it,nl", 3])
def test_a_bad_pivot_is_refused_even_in_a_dry_run(data, value):
    with pytest.raises(InputError, match=r"translation\.pivot: give"):
        vqagen.build("vqa_v2", data, dry_run=True, settings={"translation.pivot": value})


def test_a_pivot_that_no_chosen_shift_uses_is_refused(data):
    with pytest.raises(InputError, match=r"through de\. Add translation_2"):
        vqagen.build(
            "vqa_v2", data, dry_run=True, question_shifts="translation_1", settings={"translation.pivot": "fr,de"}
        )


def test_one_marian_model_cannot_serve_two_pivots(build, tiny_models, out):
    settings = {"translation.forward_model": tiny_models / "en-fr", "translation.backward_model": tiny_models / "fr-en"}
    with pytest.raises(InputError, match="cannot translate both fr and de"):
        build(question_shifts="translation", settings=settings | {"translation.pivot": "fr,de"})
    assert not out.exists()


def test_each_pivot_has_its_own_marian_models(build, tiny_models, tmp_path):
    for pivot in ("fr", "de"):
        shutil.copytree(tiny_models / "en-fr", tmp_path / f"en-{pivot}")
        shutil.copytree(tiny_models / "fr-en", tmp_path / f"{pivot}-en")
    settings = {"translation.forward_model": tmp_path / "en-{pivot}", "translation.pivot": "fr,de"}
    settings |= {"translation.backward_model": tmp_path / "{pivot}-en", "guard.enabled": False}
    models = build(question_shifts="translation", settings=settings)["models"]
    assert models["translation.forward_model"]["name"].endswith("en-fr")
    assert models["translation.backward_model.de"]["name"].endswith("de-en")


def test_rows_say_which_pivot_they_went_through(build, out):
    settings = {"translation.pivot": "fr,de", "translation.certainty": 0, "rewrites.attempts": 1}
    build(recipe="small", question_shifts="translation", settings=settings)
    shifted = [row for row in rows_of(out) if row["question_shift"] != "none"]
    pivots = {(row["question_shift"][-1], json.loads(row["metadata"])["translation_pivot"]) for row in shifted}
    assert {("1", "fr"), ("2", "de")} <= pivots <= {("1", "fr"), ("2", "de"), ("3", "fr"), ("4", "de")}
    assert {line["pivot"] for line in lines_of(out / "rejected.jsonl")} == {"fr", "de"}
    assert "Through `de`: translation_2" in (out / "README.md").read_text()
    for view in ("clean", "image"):
        assert {sample["metadata"] for sample in vqagen.load(out, view=view)} == {None}


@pytest.mark.parametrize(
    ("codes", "token"), [(["fr", "pt"], ">>fr<<"), (["fra", "por"], ">>fra<<"), (["es", "pt"], None)]
)
def test_a_marian_model_with_several_targets_is_told_which(tiny_models, tmp_path, codes, token):
    folder = shutil.copytree(tiny_models / "en-fr", tmp_path / "en-ROMANCE")
    vocabulary = json.loads((folder / "vocab.json").read_text())
    for piece, code in zip(list(vocabulary)[3:], codes, strict=False):
        vocabulary[f">>{code}<<"] = vocabulary.pop(piece)
    (folder / "vocab.json").write_text(json.dumps(vocabulary))
    translator = Translator(find_model(str(folder)), TranslationSettings(engine="transformers"), "cpu")
    seen, search = [], translator._search._search
    translator._search._search = lambda batch, **rest: seen.extend(batch) or search(batch, **rest)
    if token is None:
        with pytest.raises(InputError, match=r"no token for fr.*one of: es, pt"):
            translator(["Is it raining?"], "en", "fr", 2)
    else:
        translator(["Is it raining?"], "en", "fr", 2)
        assert seen[0][0] == vocabulary[token]
