from statistics import fmean

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from tests import tiny_vision_models as tiny
from vqagen.training.classifier import Batch, Classifier
from vqagen.training.inputs import MASK, UNKNOWN
from vqagen.training.learner import new_learner
from vqagen.training.mango import Mango
from vqagen.training.masking import draw_insertion
from vqagen.training.methods import PGD, Context, Gaussian, Standard, symmetric_kl
from vqagen.training.settings import MODELS, VERSION_1_DEFAULTS, TrainSettings
from vqagen.training.trainer import learning_rate

QUESTIONS = ["Is it a cat?", "What is on the red table today?", "Why?", "Is [MASK] a dog?"] * 2


def prepared(kind, model="relnet", width=16, **values):
    torch.manual_seed(0)
    settings = TrainSettings(model=model, width=width, **values)
    learner = new_learner(settings, QUESTIONS, ["a", "b", "c"])
    batch = Batch(torch.rand(8, 3, 64, 64), *learner.inputs.questions(QUESTIONS), torch.eye(3)[torch.arange(8) % 3])
    return kind(Classifier(learner, settings), settings, Context(lambda: batch)), batch


def loss_of(method, batch):
    torch.manual_seed(1)
    return method.forward(batch).loss


def noise_norms(noisy, clean, side):
    return (noisy.sides[side].values - clean.sides[side].values).norm(dim=-1)


def mean_norms(clean, side):
    values, mask, _ = clean.sides[side]
    return torch.stack([row[kept].norm(dim=-1).mean() for row, kept in zip(values, mask, strict=True)])[:, None]


@pytest.mark.parametrize("model", ["relnet", "vilt"])
def test_a_trained_generator_raises_the_loss_twice_as_much_as_random_noise(model):
    """With the default settings, against a model that has learnt its rows and then stays as it is."""

    def rises(method):
        figures = [method.measure(batch) for _ in range(30)]
        return [fmean(each[name] for each in figures) for name in ("generator_rise", "random_rise")]

    plain, batch = prepared(Standard, model, width=32, image_size=64)
    student = plain.student
    optimizer = torch.optim.Adam(student.network.parameters(), 3e-3)
    for _ in range(150):
        loss = plain.backward(batch).loss
        optimizer.step()
        optimizer.zero_grad()
    assert loss < 0.7
    student.network.eval()
    method = Mango(student, plain.settings, plain.context)
    untrained, _ = rises(method)
    method.retrain(0)
    trained, random = rises(method)
    assert trained > 2 * random > 0 and trained > untrained


@pytest.mark.parametrize("model", MODELS)
def test_generators_raise_the_loss_and_the_model_lowers_it(model):
    method, batch = prepared(Mango, model)
    (before := loss_of(method, batch)).backward()
    method.update_generators(1e-5)
    assert (raised := loss_of(method, batch)) > before
    torch.optim.SGD(method.student.network.parameters(), 1e-4).step()
    assert loss_of(method, batch) < raised


@pytest.mark.parametrize("model", MODELS)
def test_padding_changes_no_answer(model):
    method, batch = prepared(Mango, model)
    method.student.network.eval()
    alone = Batch(batch.images[2:3], batch.tokens[2:3, :4], batch.mask[2:3, :4], None)
    assert torch.allclose(method.logits(method.embed(alone)), method.logits(method.embed(batch))[2], atol=1e-4)


def test_masks_are_the_token_that_unseen_words_become():
    learner = new_learner(TrainSettings(), QUESTIONS, ["a"])
    [[_, unseen, _]] = learner.inputs.questions(["zebra"])[0].tolist()
    assert Classifier(learner, TrainSettings()).mask_token == unseen == learner.tokenizer.token_to_id(UNKNOWN)
    assert Classifier(learner, TrainSettings(**VERSION_1_DEFAULTS)).mask_token == learner.tokenizer.token_to_id(MASK)


def test_word_dropout_spares_padding_and_the_ends():
    method, batch = prepared(Standard)
    draws = torch.stack([method.student.with_unseen_words(batch, 0.2).tokens for _ in range(100)])
    is_dropped, words = draws != batch.tokens, batch.mask.sum() - 2 * len(QUESTIONS)
    assert set(draws[is_dropped].tolist()) == {method.student.mask_token}
    assert is_dropped.any(0).sum() == words and is_dropped.sum() / (100 * words) == pytest.approx(0.2, abs=0.03)


@pytest.mark.parametrize("noise", ["both", "image", "text"])
def test_noise_has_norm_epsilon_and_leaves_padding_alone(noise):
    method, batch = prepared(Mango, noise=noise, epsilon=0.7, epsilon_unit="absolute", image_mask=0, text_mask=0)
    clean = method.embed(batch)
    for side in ("image", "text"):
        expected = 0.7 * clean.sides[side].mask * (noise in (side, "both"))
        assert torch.allclose(noise_norms(method.perturb(clean), clean, side), expected, atol=1e-5)
    assert not batch.mask.all()


@pytest.mark.parametrize("scale", [0.05, 20])
@pytest.mark.parametrize("kind", [Gaussian, Mango])
def test_noise_is_epsilon_of_the_embeddings_whatever_their_size(kind, scale):
    method, batch = prepared(kind, width=64, epsilon=0.4, gaussian_share=1, image_mask=0, text_mask=0)
    method.student.network.words.weight.data *= scale
    clean = method.embed(batch)
    for side in ("image", "text"):
        shares = noise_norms(method.perturb(clean), clean, side) / mean_norms(clean, side)
        assert shares[clean.sides[side].mask].mean().item() == pytest.approx(0.4, rel=0.04)


def test_regions_are_zeroed_and_masks_inserted_at_their_rates():
    method, batch = prepared(Mango, epsilon=0, image_mask=0.15, text_mask=0.3)
    draws = [method.perturb(method.embed(batch)).sides for _ in range(40)]
    zeroed = torch.stack([(draw["image"].values == 0).all(-1) for draw in draws])
    assert zeroed.float().mean() == pytest.approx(0.15, abs=0.02)
    inserted = sum(draw["text"].mask.sum() - batch.mask.sum() for draw in draws) / 40
    assert inserted / (batch.mask.sum() - 8) == pytest.approx(0.3, abs=0.04)


@given(st.lists(st.integers(2, 9), min_size=1, max_size=5), st.sampled_from([0, 0.15, 0.6, 1]), st.integers(9, 20))
def test_inserted_tokens_keep_order_ends_and_attention_masks(lengths, share, limit):
    torch.manual_seed(0)
    mask = torch.arange(max(lengths)) < torch.tensor(lengths)[:, None]
    insertion = draw_insertion(mask, mask, share, limit)
    tokens, new_mask = insertion.widened((10 + torch.arange(max(lengths))) * mask, 4), insertion.new_mask
    assert torch.equal(new_mask, tokens != 0) and tokens.shape[1] <= limit
    for row, length, size in zip(tokens.tolist(), lengths, new_mask.sum(1).tolist(), strict=True):
        assert [token for token in row[:size] if token != 4] == list(range(10, 10 + length))
        assert (row[0], row[size - 1]) == (10, 9 + length)
        assert share != 1 or size == min(limit, 2 * length - 1)


def test_generators_wait_for_their_turn_and_are_replaced():
    method, batch = prepared(Mango, generator_every=3, retrain_every=7, retrain_steps=2)
    changed, replaced = [], []
    for step in range(1, 10):
        old, weights = method.generators, next(method.generators.parameters()).clone()
        method.backward(batch)
        method.student.network.zero_grad()
        method.after_step(step)
        changed += [step] * (not torch.equal(weights, next(method.generators.parameters())))
        replaced += [step] * (method.generators is not old)
        assert all(parameter.grad is None for parameter in method.student.network.parameters())
    assert (changed, replaced) == ([3, 6, 7, 9], [7])


def test_a_one_layer_generator_is_linear():
    method, _ = prepared(Mango, generator_layers=1)
    assert [type(layer) for layer in method.generators["text"].layers] == [torch.nn.Linear]


def test_gaussian_noise_is_on_half_of_a_batch_even_of_one_row():
    method, batch = prepared(Gaussian, sigma=0.5)
    clean = method.embed(batch)
    deviations = (method.perturb(clean).sides["image"].values - clean.sides["image"].values).flatten(1).std(1)
    assert sorted(deviations.tolist()) == pytest.approx([0] * 4 + [0.5] * 4, abs=0.07)
    alone = method.embed(Batch(*(part[:1] for part in batch)))
    assert 35 < sum(bool(noise_norms(method.perturb(alone), alone, "text").any()) for _ in range(100)) < 65


@pytest.mark.parametrize("masking", [False, True])
def test_pgd_ascends_within_the_ball_and_gives_the_gradient_of_its_loss(monkeypatch, masking):
    method, batch = prepared(PGD, noise="text", pgd_steps=4, epsilon=0.25, pgd_masking=masking, text_mask=1)
    student, steps, ascend = method.student, [torch.zeros(())], method.ascend
    monkeypatch.setattr(method, "ascend", lambda *arguments: steps.append(ascend(*arguments)) or steps[-1])
    method.backward(batch)
    seen = method.embed(batch)
    clean, start = method.logits(seen), method.masked(seen) if masking else seen
    noisy = [method.logits(start.plus({"text": noise.detach()})) for noise in steps[:4]]
    losses = [student.loss(batch, logits) + symmetric_kl(logits, clean).mean() for logits in noisy]
    assert losses == sorted(losses)
    assert (steps[-1].norm(dim=-1) / mean_norms(seen, "text")).max().item() == pytest.approx(0.25)
    parameters = list(student.network.parameters())
    expected = torch.autograd.grad(student.loss(batch, clean) + sum(losses) / 4, parameters)
    assert all(torch.allclose(p.grad, e, atol=1e-4) for p, e in zip(parameters, expected, strict=True))


def test_symmetric_kl_and_the_schedule():
    p, q = torch.tensor([[0.5, 0.5]]), torch.tensor([[0.9, 0.1]])
    assert symmetric_kl(p.log(), q.log()).item() == pytest.approx(0.5108 + 0.3681, abs=1e-3)
    rates = [learning_rate(TrainSettings(steps=20, learning_rate=18), step) for step in range(20)]
    assert rates == pytest.approx([9, 18, *range(18, 0, -1)])


def test_a_pretrained_vilt_computes_what_transformers_does(tmp_path):
    original = tiny.vilt()[0].eval()
    learner = new_learner(
        TrainSettings(
            model="vilt", init=str(tiny.saved(lambda: (original, tiny.tokenizer()), tmp_path)), image_size=64
        ),
        [],
        list("abcde"),
    )
    network, images, (tokens, mask) = (
        learner.network.eval(),
        torch.rand(8, 3, 64, 64),
        learner.inputs.questions(QUESTIONS),
    )
    network.head = original.classifier
    expected = original(
        input_ids=tokens, attention_mask=mask.long(), pixel_values=images, pixel_mask=torch.ones(8, 64, 64)
    ).logits
    assert torch.allclose(
        network.answer(network.embed_image(images), network.embed_text(tokens, mask)), expected, atol=1e-3
    )
