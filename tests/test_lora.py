import json
import shutil
from functools import partial

import peft
import pytest
import torch
import transformers
from accelerate import Accelerator
from PIL import Image
from safetensors.torch import load_file, save_file

import vqagen
from tests import tiny_vision_models as tiny
from tests.sources import lines_of
from vqagen import InputError
from vqagen.core.codec import open_image
from vqagen.core.metrics.posing import OPTION_LETTER, SHORT_ANSWER
from vqagen.dataset.built import Built
from vqagen.dataset.opening import open_corpus
from vqagen.models.answering.prompts import asking
from vqagen.models.hub import find_model, load_processor
from vqagen.training.chat_lessons import lesson_of
from vqagen.training.data import TrainingSet
from vqagen.training.settings import train_settings
from vqagen.training.trainer import Trainer

MAKERS = {
    "blip": tiny.blip,
    "smolvlm": tiny.smolvlm,
    "llava": partial(tiny.llava, tiny.TURNS),
    "qwen": partial(tiny.qwen, tiny.TURNS),
    "gemma": tiny.gemma,
}
CHAT_MODELS = ["smolvlm", "llava", "qwen", "gemma"]
QUICK = ["--view=clean", "--set=batch_size=3", "--set=retrain_steps=2", "--set=learning_rate=0.01"]


@pytest.fixture(scope="module")
def models(tmp_path_factory):
    return {name: tiny.saved(make, tmp_path_factory.mktemp(name)) for name, make in MAKERS.items()}


@pytest.fixture
def trainer(built, models):
    def make(name, **values):
        rows = TrainingSet(Built(str(built), "train"), ["clean"], 0, 10**9)
        return Trainer(rows, train_settings({"model": str(models[name]), **values}), Accelerator(), None)

    return make


def loss_by_transformers(name, folder, example):
    """Of one row alone, so with no padding."""
    processor, image = transformers.AutoProcessor.from_pretrained(folder), open_image(example.image)
    reply = torch.tensor([processor.tokenizer(example.answer).input_ids])
    if name == "blip":
        model = transformers.BlipForQuestionAnswering.from_pretrained(folder)
        loss = model(**processor(image, example.question, return_tensors="pt"), labels=reply).loss
        return loss * (reply.shape[1] - 1)
    chat = asking(image, f"{example.question}\n{SHORT_ANSWER}")
    options = {"add_generation_prompt": True, "tokenize": True, "return_dict": True, "return_tensors": "pt"}
    inputs, reply = processor.apply_chat_template(chat, **options), reply[:, 1:]
    labels = torch.cat([torch.full_like(inputs.input_ids, -100), reply], 1)
    added = {
        "input_ids": reply,
        "attention_mask": reply > 0,
        "mm_token_type_ids": 0 * reply,
        "token_type_ids": 0 * reply,
    }
    for key in added.keys() & inputs.keys():
        inputs[key] = torch.cat([inputs[key], added[key]], 1)
    model = transformers.AutoModelForImageTextToText.from_pretrained(folder)
    return model(**inputs, labels=labels).loss * reply.shape[1]


@pytest.mark.parametrize("name", MAKERS)
def test_the_loss_is_the_models_own_on_the_answers_tokens(trainer, models, name):
    run = trainer(name)
    examples = run.rows.batch(0, 4)
    examples[1] = examples[1]._replace(answer="red cat")
    assert len({len(example.question.split()) for example in examples}) > 1
    expected = sum(loss_by_transformers(name, models[name], example) for example in examples) / 4
    seen = run.method.embed(run.student.prepare(examples))
    # A second pass shows whether the first has changed the embeddings.
    for _ in range(2):
        assert run.student.loss(seen.batch, run.method.logits(seen)).item() == pytest.approx(expected.item(), rel=1e-4)


@pytest.mark.parametrize("name", CHAT_MODELS)
def test_noise_and_masks_reach_the_image_and_the_question_and_nothing_else(trainer, name):
    run = trainer(name, method="mango", epsilon=0.5, text_mask=1, image_mask=0)
    student, entered = run.student, []
    examples = [example._replace(question="is the <image> red") for example in run.rows.batch(0, 2)]
    clean = run.method.embed(student.prepare(examples))
    masked, noisy = run.method.masked(clean), run.method.perturb(clean)
    first_layer = student.model.get_decoder().layers[0]
    with first_layer.register_forward_pre_hook(lambda _, arguments: entered.append(arguments[0])):
        assert len(run.method.logits(masked)) == len(run.method.logits(noisy)) == 4
    batch = noisy.batch
    is_image = batch.tokens == student.model.config.image_token_id
    assert torch.equal((entered[0] != entered[1]).any(-1), is_image | batch.in_question)
    words = student.processor.tokenizer.convert_ids_to_tokens(batch.tokens[0, batch.in_question[0]].tolist())
    assert words[::2] == ["is", "the", "[UNK]", "[UNK]", "[UNK]", "red"] and set(words[1::2]) == {"[MASK]"}
    assert torch.equal(batch.tokens[batch.in_reply], batch.targets.flatten())


@pytest.mark.parametrize("method", ["standard", "gaussian", "pgd", "mango"])
@pytest.mark.parametrize("name", ["blip", "smolvlm"])
def test_each_method_lowers_the_loss_and_changes_only_the_adapter(trainer, name, method):
    run = trainer(name, method=method, steps=12, batch_size=6, learning_rate=0.01, retrain_steps=1, epsilon=0.1)
    before = {key: value.clone() for key, value in run.network.state_dict().items()}
    losses = [run.step(step)["answer_loss"] for step in range(12)]
    assert sum(losses[-3:]) < 0.9 * sum(losses[:3])
    changed = [key for key, value in run.network.state_dict().items() if not torch.equal(value, before[key])]
    assert changed and all(".lora_" in key and "vision" not in key for key in changed)


def adapter_after(run, steps=2):
    for step in range(steps):
        run.step(step)
    return torch.cat([weight.flatten() for weight in run.student.weights().values()])


@pytest.mark.parametrize("name", ["blip", "qwen"])
def test_accumulation_gives_the_gradient_of_one_larger_batch(trainer, monkeypatch, name):
    monkeypatch.setattr("vqagen.training.trainer._GRADIENT_NORM", 1e9)
    gradients = []
    for run in (trainer(name, batch_size=6), trainer(name, batch_size=2, accumulation=3)):
        monkeypatch.setattr(run.optimizer, "zero_grad", lambda: None)
        run.step(0)
        gradients.append(torch.cat([weight.grad.flatten() for weight in run.trained]))
    whole, parts = gradients
    assert (whole - parts).norm() < 1e-3 * whole.norm()


@pytest.mark.parametrize(("name", "method"), [("blip", "mango"), ("smolvlm", "mango"), ("llava", "pgd")])
def test_gradient_checkpointing_keeps_less_and_learns_the_same(trainer, name, method):
    adapters, kept = [], []
    for is_on in (False, True):
        run = trainer(name, method=method, gradient_checkpointing=is_on, retrain_steps=1, learning_rate=0.1)
        sizes = []
        with torch.autograd.graph.saved_tensors_hooks(lambda x, s=sizes: s.append(x.numel()) or x, lambda x: x):
            adapters.append(adapter_after(run))
        kept.append(sum(sizes))
    assert torch.allclose(*adapters, atol=1e-6) and kept[1] < kept[0] / 2


@pytest.mark.parametrize("name", ["blip", "smolvlm"])
def test_an_interrupted_run_resumes_to_the_same_adapter(built, models, cli, tmp_path, monkeypatch, name):
    command = ["train", built, f"--model={models[name]}", "--method=mango", "--steps=6", *QUICK]
    command += ["--set=checkpoint_every=2", "--set=retrain_every=3", "--set=accumulation=2"]
    cli(*command, f"--out={tmp_path}/unbroken")
    step = Trainer.step
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(Trainer, "step", lambda run, number, measure: step(run, number) if number < 3 else 1 / 0)
        cli(*command, f"--out={tmp_path}/broken")
    with pytest.raises(InputError, match="2 of its 6 steps"):
        cli("predict", built, f"--model={tmp_path}/broken", f"--out={tmp_path}/p.jsonl")
    cli(*command, f"--out={tmp_path}/broken")
    unbroken, resumed = (
        (tmp_path / each / "adapter_model.safetensors").read_bytes() for each in ("unbroken", "broken")
    )
    assert unbroken == resumed
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(Trainer, "step", lambda *_, **__: 1 / 0)
        cli(*command, f"--out={tmp_path}/broken", "--overwrite")
    assert not list(tmp_path.glob("broken/adapter*"))


def answer_by_peft(name, folder, base, sample):
    model, processor = peft.AutoPeftModel.from_pretrained(folder), transformers.AutoProcessor.from_pretrained(base)
    if name == "blip":
        inputs = processor(sample["image"], sample["question"], return_tensors="pt")
        written = model.generate(**inputs, max_new_tokens=5)[0]
    else:
        options = {"add_generation_prompt": True, "tokenize": True, "return_dict": True, "return_tensors": "pt"}
        inputs = processor.apply_chat_template(
            asking(sample["image"], f"{sample['question']}\n{SHORT_ANSWER}"), **options
        )
        written = model.generate(**inputs, max_new_tokens=5)[0, inputs.input_ids.shape[1] :]
    return processor.decode(written, skip_special_tokens=True)


@pytest.mark.parametrize("name", ["blip", "smolvlm"])
def test_the_adapter_answers_in_predict_as_it_does_with_peft_alone(built, models, cli, tmp_path, name):
    folder, file = tmp_path / "adapter", tmp_path / "p.jsonl"
    flags = ["--view=clean", "--steps=80", "--set=learning_rate=0.01", "--json"]
    summary = json.loads(cli("train", built, f"--model={models[name]}", f"--out={folder}", *flags).out)
    assert 0 < summary["trained_parameters"] < summary["parameters"]
    cli("predict", built, f"--model={folder}", "--split=train", "--view=clean", f"--out={file}")
    accuracy = json.loads(cli("score", built, file, "--json").out)["accuracy"]["clean"]
    assert 75 <= accuracy == pytest.approx(summary["train_accuracy"], abs=0.01)
    answers = {line["id"]: line["answer"] for line in lines_of(file)}
    for sample in list(vqagen.load(built, split="train", view="clean"))[:3]:
        assert answer_by_peft(name, folder, models[name], sample) == answers[sample["id"]]


@pytest.fixture
def adapter(built, models, cli, tmp_path):
    """With a base of its own, which a test may change."""
    base = shutil.copytree(models["blip"], tmp_path / "base")
    cli("train", built, f"--model={base}", "--steps=2", *QUICK, f"--out={tmp_path}/adapter")
    return tmp_path / "adapter"


@pytest.fixture
def predict(built, cli, tmp_path):
    flags = ["--view=clean", "--split=val", "--max-tokens=3"]
    return lambda folder: cli("predict", built, f"--model={folder}", *flags, f"--out={tmp_path}/p.jsonl")


def test_an_adapter_follows_its_base_and_refuses_another(adapter, predict, tmp_path):
    predict(adapter)
    moved, config = (tmp_path / "base").rename(tmp_path / "moved"), adapter / "adapter_config.json"
    with pytest.raises(InputError, match="change base_model_name_or_path"):
        predict(adapter)
    config.write_text(config.read_text().replace(str(tmp_path / "base"), str(moved)), "utf-8-sig")
    assert " 0 new predictions" in predict(adapter).out
    weights = load_file(moved / "model.safetensors")
    save_file({key: 2 * value for key, value in weights.items()}, moved / "model.safetensors")
    with pytest.raises(InputError, match="not as it was"):
        predict(adapter)


def test_an_adapter_outlives_its_checkpoint(adapter, predict, built, cli, tmp_path):
    (adapter / "checkpoint.safetensors").unlink()
    with pytest.raises(InputError, match="holds a finished adapter"):
        cli("train", built, f"--model={tmp_path}/base", f"--out={adapter}")
    assert "8 new predictions" in predict(adapter).out


def test_an_adapter_from_elsewhere_is_used_whole_or_refused(adapter, predict, tmp_path):
    (adapter / "vqagen-model.json").unlink()
    assert "8 new predictions" in predict(adapter).out
    path = adapter / "adapter_model.safetensors"
    weights = load_file(path)
    save_file({key: value + 1 for key, value in weights.items()}, path)
    with pytest.raises(InputError, match="revision was"):
        predict(adapter)
    save_file({key.replace("text_decoder", "decoder"): value for key, value in weights.items()}, path)
    with pytest.raises(InputError, match="does not fit the layers"):
        predict(adapter)
    path.rename(adapter / "adapter_model.bin")
    with pytest.raises(InputError, match=r"has no adapter_model\.safetensors"):
        predict(adapter)


def test_a_chat_model_learns_an_options_letter_and_blip_its_text(trainer, tmp_path):
    Image.new("RGB", (40, 40)).save(tmp_path / "a.png")
    (tmp_path / "rows.csv").write_text("image,question,A,B,answer\na.png,What color is it?,red,black,B\n")
    [example] = TrainingSet(open_corpus(f"table={tmp_path}/rows.csv"), ["clean"], 0, 10**9).batch(0, 1)
    assert (example.answer, example.letter) == ("black", "B")
    for name, reply in (("llava", ["no", "[SEP]"]), ("blip", ["black", "[SEP]"])):
        student = trainer(name).student
        # The tiny vocabulary has no letters, so a word stands for one.
        batch = student.prepare([example._replace(letter="no")])
        assert student.processor.tokenizer.convert_ids_to_tokens(batch.targets[0].tolist()) == reply


def test_real_smolvlm_learns_its_reply_and_the_end_of_its_turn():
    try:
        processor = load_processor(find_model("HuggingFaceTB/SmolVLM-256M-Instruct"))
    except InputError as error:
        pytest.skip(str(error))
    ends = processor.tokenizer.convert_tokens_to_ids(["<end_of_utterance>"])
    lesson = lesson_of(processor, asking(None, f"A?\nA. yes\n{OPTION_LETTER}"), "A?\nA. yes", "A", ends, {})
    assert list(map(processor.decode, lesson)) == ["A?\nA. yes", " A<end_of_utterance>"]


@pytest.mark.parametrize(
    "reply",
    [
        "{{ turn.content[0].text }}",
        "{{ turn.content }} [SEP]",
        "{{ turn.content + ' [SEP]' }}",
        "{{ turn.content[0].text }} [SEP] cat",
    ],
)
def test_each_way_that_templates_write_a_reply_gives_the_answer_and_an_end(reply):
    question = "{{ messages[0].content[1].text }} assistant : "
    processor = tiny.llava(question + "{% for turn in messages[1:] %}" + reply + "{% endfor %}")[1]
    lesson = lesson_of(processor, asking(None, "is it red"), "is it red", "no", [3], {})
    assert processor.tokenizer.convert_ids_to_tokens(lesson.reply) == ["no", "[SEP]"]


def test_a_processor_that_pads_on_the_left_gives_the_same_batch(trainer):
    run = trainer("qwen")
    examples = run.rows.batch(0, 4)
    right = run.student.prepare(examples)
    run.student.processor.tokenizer.padding_side = "left"
    left = run.student.prepare(examples)
    assert not right.mask.all() and all(map(torch.equal, right[:5], left[:5]))
    assert torch.equal(right.token_types["mm_token_type_ids"], left.token_types["mm_token_type_ids"])


@pytest.mark.parametrize(
    ("make", "flags", "message"),
    [
        (tiny.llava, [], "does not put the answer after its own prompt"),
        (partial(tiny.llava, None), [], "has no chat template"),
        (tiny.vilt, [], "--model vilt --init"),
        (tiny.blip, ["--set=width=16"], "width does not apply"),
        (tiny.blip, ["--set=mask_token=red cat"], "not one token"),
        (tiny.smolvlm, ["--set=mask_token=<image>"], "stands for an image"),
    ],
)
def test_what_cannot_be_trained_is_refused(built, cli, tmp_path, make, flags, message):
    with pytest.raises(InputError, match=message):
        cli("train", built, f"--model={tiny.saved(make, tmp_path / 'model')}", f"--out={tmp_path}/run", *flags)


def test_an_experiment_with_a_generative_model(built, models, cli, tmp_path):
    flags = [f"--model={models['blip']}", "--steps=2", "--seeds=0", "--sample=1", f"--out={tmp_path}", "--json"]
    report = json.loads(cli("experiment", "shifts", built, *flags).out)
    assert list(report["results"]["trained clean"]) == ["clean", "image", "question", "joint"]
    assert (tmp_path / "trained-clean/seed-0/adapter_config.json").is_file()
