import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.llm_server import completion, good_reply, question_in
from vqagen.checks.strength import is_wrapper, summarize, tally_rows, word_distance
from vqagen.dataset.folder import open_dataset
from vqagen.dataset.strength import dataset_strength


@pytest.mark.parametrize(
    ("rewrite", "expected"),
    [
        ("Hey, what colour's the cat, then?", True),
        ("Could you tell me what color that cat is?", True),
        ("What is the color of the cat?", True),
        ("The cat is what color?", False),
        ("Specify the color of the cat.", False),
    ],
)
def test_wrappers(rewrite, expected):
    assert is_wrapper("What color is the cat?", rewrite) == expected


def row(shift, rewrite):
    return {"question_family": "persona", "question_shift": shift, "source_question": "Is it red?", "question": rewrite}


def test_figures():
    rows = [row("a", "Tell me, is it red?"), row("a", "Tell me its hue."), row("b", "Red, is it?")]
    strength = summarize([tally_rows(rows)])
    assert strength["shifts"]["a"] == {"rewrites": 2, "wrappers": 0.5, "commonest_opening": 1, "word_distance": 0.7}
    assert strength["families"]["persona"]["wrappers"] == 0.3333


def test_a_catchphrase_for_each_persona_shows_in_the_family():
    rows = [row(shift, f"{shift} now, {ending}?") for shift in "abc" for ending in ("red", "is it red")]
    assert summarize([tally_rows(rows)])["families"]["persona"]["commonest_opening"] == 1


texts = st.lists(st.sampled_from(["is", "it", "red", "so", "?"]), max_size=5).map(" ".join)


@given(st.lists(st.builds(row, st.sampled_from("ab"), texts), min_size=1), st.integers(0, 5))
def test_shards_add_up(rows, cut):
    whole, parts = summarize([tally_rows(rows)]), summarize(map(tally_rows, (rows[:cut], rows[cut:])))
    assert parts["families"]["persona"] == pytest.approx(whole["families"]["persona"], abs=2e-4)
    assert all(0 <= word_distance("Is it red?", each["question"]) <= 1 for each in rows)


def test_a_family_of_wrappers_is_reported_everywhere(data, out, llm, scheduler, cli, caplog, feature_models):
    flags = ["--source=vqa_v2", f"--data={data}", f"--out={out}", f"--llm-url={llm.url}", f"--scheduler={scheduler}"]
    flags += ["--image-shifts=fog", "--question-shifts=indian_critic,british_critic", "--set=guard.enabled=false"]
    summary = cli("build", *flags).out
    warning = "100% of the persona rewrites are wrappers"
    assert warning in caplog.text
    assert ["british_critic", "100%", "100%", "100%"] in [line.split()[:4] for line in summary.splitlines()]
    card = (out / "README.md").read_text()
    assert warning in card and "| `british_critic` | 10 | 100% | 100% | 100% |" in card

    analysis = cli("analyze", out, *feature_models)
    assert warning in analysis.err and "commonest opening" in analysis.out
    cli("report", out, "--no-analysis", f"--out={out}/../report.html")
    page = (out.parent / "report.html").read_text()
    assert warning in page and "commonest opening" in page


def test_real_rewordings_bring_no_warning(build, llm, caplog):
    def respond(body):
        backwards = " ".join(reversed(question_in(body).rstrip("?").split()))
        return completion(f"{backwards}?") if len(body["messages"]) > 2 else good_reply(body)

    llm.respond = respond
    manifest = build(llm_url=llm.url, question_shifts="british_critic", settings={"guard.enabled": False})
    assert manifest["strength"]["families"]["persona"]["wrappers"] == 0
    assert "wrappers" not in caplog.text


def test_a_dataset_that_stored_no_figures_gives_the_same(built):
    dataset, manifest = open_dataset(built)
    stored = manifest.pop("strength")
    assert stored["shifts"].keys() == {"indian_critic", "british_critic"}
    assert json.loads(json.dumps(dataset_strength(dataset, manifest))) == stored
