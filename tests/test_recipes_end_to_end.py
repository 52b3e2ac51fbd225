import json

import pytest

import vqagen
from tests.llm_server import OPENERS, completion, failure, good_reply, personas_in, question_in, rewrites_for
from tests.processes import free_port, run_vqagen
from tests.sources import lines_of, rows_of, write_vqa
from vqagen import BuildStopped, InputError
from vqagen.models.hub import find_model

PERSONAS = {"question_shifts": "persona", "image_shifts": "corruption"}


def test_full_recipe(scheduler, tmp_path, out, llm, tiny_models, monkeypatch):
    data = write_vqa(tmp_path / "vqa", {"train": 5})
    llm.key = "sk-never-written"
    monkeypatch.setenv("OPENAI_API_KEY", llm.key)
    settings = {
        "style.weights": tiny_models / "adain",
        "translation.forward_model": tiny_models / "en-fr",
        "translation.backward_model": tiny_models / "fr-en",
    }
    flags = ["--source", "vqa_v2", "--data", data, "--out", out, "--llm-url", llm.url, "--scheduler", scheduler]
    result = run_vqagen("build", *flags, *(f"--set={key}={value}" for key, value in settings.items()))
    assert result.returncode == 0, result.stderr
    rows, manifest = rows_of(out), json.loads((out / "manifest.json").read_text())
    assert len(rows) == 190 and "190 rows" in result.stdout
    assert len({(row["question_id"], row["image_shift"]) for row in rows}) == 190
    assert {row[f"{side}_family"] for row in rows for side in ("image", "question")} == {
        "corruption",
        "style",
        "translation",
        "persona",
    }
    assert all(row["question"].startswith(OPENERS.get(row["question_shift"], "")) for row in rows)
    assert "What colour is the cat?" in {row["question"] for row in rows}
    rejected = {line["rewrite"]: line["reason"] for line in lines_of(out / "rejected.jsonl")}
    assert rejected["What color is the dog?"] == "changed_object"
    assert rejected["What is under the table?"] == "changed_relation"
    assert not {"What color is the dog?", "What is under the table?"} & {row["question"] for row in rows}
    assert len(llm.questions) == len(set(llm.questions)) == manifest["llm"]["requests"]
    assert "sandwich" not in json.dumps(llm.requests)
    assert manifest["recipe"]["llm"]["model"] == "test-model"
    written = b"".join(path.read_bytes() for path in out.parent.rglob("*") if path.is_file())
    assert llm.key.encode() not in written and llm.key not in result.stdout + result.stderr


def test_small_recipe_is_the_same_on_one_worker_and_two(scheduler, tmp_path):
    options = {"recipe": "small", "limit": 1, "progress": False, "settings": {"translation.certainty": 0}}
    vqagen.build("sample", out=tmp_path / "one", workers=1, **options)
    manifest = vqagen.build("sample", out=tmp_path / "two", scheduler=scheduler, **options)
    rows = rows_of(tmp_path / "one")
    assert rows == rows_of(tmp_path / "two") and len(rows) == 38
    assert {row["question_family"] for row in rows} == {"translation", "persona"}
    assert all(row["question"] != row["source_question"] for row in rows)
    assert manifest["strength"]["families"]["persona"]["wrappers"] < 0.5
    assert "personas.model" not in manifest["models"]
    assert len(manifest["models"]["translation.forward_model"]["revision"]) == 40


def test_a_users_chat_model_writes_every_persona_and_cannot_be_swapped_mid_build(scheduler, out, chat_model_name):
    options = {"recipe": "small", "limit": 1, "image_shifts": "fog", "scheduler": scheduler, "progress": False}
    options |= {"question_shifts": "indian_professor,british_critic", "out": out}
    manifest = vqagen.build("sample", settings={"personas.model": chat_model_name}, **options)
    assert {row["question_family"] for row in rows_of(out)} - {"none"} == {"persona"}
    assert manifest["models"]["personas.model"]["revision"] == find_model(chat_model_name).revision
    assert "personas.embedded" not in manifest["models"]
    with pytest.raises(InputError, match=r"personas.model was .* and is now embedded"):
        vqagen.build("sample", **options)


def test_a_users_own_persona_goes_to_a_chat_model_aloud(build, out, tmp_path, chat_model_name, monkeypatch, caplog):
    monkeypatch.setattr("vqagen.shifts.persona.family.DEFAULT_CHAT_MODEL", chat_model_name)
    (tmp_path / "mine.toml").write_text('[personas.sailor]\ndescription = "a sailor"')
    settings = {"personas.file": tmp_path / "mine.toml", "rewrites.attempts": 1}
    manifest = build(recipe="small", question_shifts="sailor,american_professor", settings=settings)
    assert manifest["models"].keys() >= {"personas.model", "personas.embedded"}
    assert f"so {find_model(chat_model_name).name} writes sailor" in caplog.text
    tried = lines_of(out / "records/rewrites/persona-00000.jsonl")
    assert {line["shift"] for line in tried} == {"sailor", "american_professor"}


def test_a_prompts_example_never_comes_back_even_with_the_guard_off(build, out, llm):
    llm.respond = lambda body: completion(body["messages"][len(llm.requests) % 2 + 1]["content"].upper())
    manifest = build(llm_url=llm.url, question_shifts="british_critic", settings={"guard.enabled": False})
    assert manifest["acceptance"]["british_critic"]["rejections"].keys() == {"prompt_example"}
    assert {row["question_shift"] for row in rows_of(out)} == {"none"}


def test_everything_missing_is_named_at_once(build, out, tmp_path):
    settings = dict.fromkeys(["style.weights", "translation.forward_model", "translation.backward_model"], tmp_path)
    with pytest.raises(InputError) as caught:
        build(image_shifts="all", question_shifts="all", settings=settings)
    for expected in ("style.weights=", "translation.forward_model=", "translation.backward_model=", "OPENAI_API_KEY"):
        assert expected in str(caught.value)
    with pytest.raises(InputError, match="Nothing answers"):
        build(llm_url=f"http://127.0.0.1:{free_port()}/v1", **PERSONAS)
    assert not out.exists()


def test_rejected_slots_reuse_an_accepted_rewrite_or_say_none(build, out, llm):
    def respond(body):
        found = rewrites_for(body)
        critics = [key for key, name in personas_in(body).items() if name == "indian_critic"]
        drifted = found if question_in(body) == "Is it raining?" else critics
        return completion(json.dumps(found | dict.fromkeys(drifted, "Why is this sport so popular?")))

    llm.respond = respond
    manifest = build(llm_url=llm.url, **PERSONAS)
    for row in rows_of(out):
        if row["source_question"] == "Is it raining?":
            assert (row["question"], row["question_shift"], row["question_family"]) == (
                "Is it raining?",
                "none",
                "none",
            )
        else:
            assert (
                row["question"].startswith(OPENERS[row["question_shift"]]) and row["question_shift"] != "indian_critic"
            )
    assert llm.questions.count("Is it raining?") == 3
    assert [manifest["acceptance"][name]["rate"] for name in ("indian_critic", "british_critic")] == [0, 0.8]
    assert len(list(vqagen.load(out, view="question"))) == 8 * 14


def test_a_leak_is_judged_by_each_questions_own_answer(build, data, out, llm):
    path = data / "v2_mscoco_val2014_annotations.json"
    path.write_text(path.read_text().replace('"no"', '"picture"'))
    llm.respond = lambda body: completion(f"Hey, {question_in(body)[:-1]}, going by how the picture looks?")
    build(llm_url=llm.url, question_shifts="british_critic", settings={"guard.threshold": 0, "guard.enabled": True})
    leaks = [line["question_id"] for line in lines_of(out / "rejected.jsonl") if line["reason"] == "leaks_answer"]
    assert leaks == ["1001000"]
    assert {row["question_shift"] for row in rows_of(out) if row["question_id"] == "1000"} == {"british_critic"}


def test_unseen_protocol(build, out, llm):
    build(llm_url=llm.url, protocol="unseen", **PERSONAS)
    train, val = (
        {row[c] for row in vqagen.load(out, s) for c in ("image_shift", "question_shift")} for s in ("train", "val")
    )
    assert (len(train), len(val), train & val) == (10 + 9, 5 + 6, set())


@pytest.mark.parametrize(
    "fault", [failure(503), failure(429, code="insufficient_quota"), completion("Service is down")]
)
def test_an_outage_never_completes_and_the_rerun_pays_only_for_the_rest(build, out, llm, fault):
    options = {"llm_url": llm.url, "settings": {"llm.concurrency": 1, "llm.retries": 1}, **PERSONAS}
    llm.respond = lambda body: good_reply(body) if len(llm.requests) <= 3 else fault
    with pytest.raises(BuildStopped):
        build(**options)
    with pytest.raises(InputError, match="unfinished"):
        vqagen.load(out)
    llm.respond, llm.requests = good_reply, []
    assert "none" not in build(**options)["counts"]["question_shifts"]
    assert len(llm.requests) == 2


def test_a_paid_endpoint_is_estimated_and_confirmed_first(build, out, llm, monkeypatch):
    monkeypatch.setenv("OPENAI_BASE_URL", llm.url)
    estimate = build(dry_run=True, settings={"llm.input_price": 100, "llm.output_price": 500}, **PERSONAS)
    tokens = estimate["llm"]
    assert (estimate["rows"], tokens["requests"]) == (150, 4)
    assert tokens["cost"] == pytest.approx(tokens["input_tokens"] / 1e4 + tokens["output_tokens"] / 2e3)
    monkeypatch.setenv("OPENAI_API_KEY", "sk-test")
    with pytest.raises(InputError, match="--yes"):
        build(**PERSONAS)
    assert llm.requests == [] and not out.exists()
    assert build(yes=True, **PERSONAS)["llm"]["model"] == "gpt-6-luna"


def test_batch_api_and_judge_in_a_build(build, out, llm):
    def respond(body):
        is_judged = question_in(body) is None and "Yo," in body["messages"][-1]["content"]
        return completion('{"same_answer": false}') if is_judged else good_reply(body)

    llm.respond = respond
    settings = {"llm.batch": True, "llm.batch_poll_seconds": 0.05, "guard.judge": True}
    manifest = build(llm_url=llm.url, settings=settings, **PERSONAS)
    assert manifest["acceptance"]["indian_professor"]["rejections"] == {"judge": 4, "duplicate": 8}
    assert len(llm.requests) == 2 and "none" not in manifest["counts"]["question_shifts"]
