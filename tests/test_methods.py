import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from tests import tiny_vision_models as tiny
from vqagen.training.learner import new_learner
from vqagen.training.mango import Mango, insert_masks
from vqagen.training.methods import PGD, Batch, Context, Gaussian, bce, plus_noise, symmetric_kl
from vqagen.training.settings import MODELS, TrainSettings
from vqagen.training.trainer import learning_rate

QUESTIONS = ["Is it a cat?", "What is on the red table today?", "Why?", "Is [MASK] a dog?"] * 2


def prepared(kind, model="relnet", **values):
    torch.manual_seed(0)
    settings = TrainSettings(model=model, width=16, **values)
    learner = new_learner(settings, QUESTIONS, ["a", "b", "c"])
    batch = Batch(torch.rand(8, 3, 64, 64), *learner.inputs.questions(QUESTIONS), torch.eye(3)[torch.arange(8) % 3])
    return kind(learner.network, settings, Context(learner.inputs.mask_token, 48, lambda: batch)), batch


def loss_of(method, batch):
    torch.manual_seed(1)
    return method.loss(batch)[0]


@pytest.mark.parametrize("model", MODELS)
def test_generators_raise_the_loss_and_the_model_lowers_it(model):
    method, batch = prepared(Mango, model)
    (before := loss_of(method, batch)).backward()
    method.update_generators(1e-3)
    assert (raised := loss_of(method, batch)) > before
    torch.optim.SGD(method.model.parameters(), 1e-4).step()
    assert loss_of(method, batch) < raised


@pytest.mark.parametrize("model", MODELS)
def test_padding_changes_no_answer(model):
    method, batch = prepared(Mango, model)
    method.model.eval()
    alone = Batch(batch.images[2:3], batch.tokens[2:3, :4], batch.mask[2:3, :4], None)
    assert torch.allclose(method.logits(method.embed(alone)), method.logits(method.embed(batch))[2], atol=1e-4)
    assert method.context.mask_token not in batch.tokens


@pytest.mark.parametrize("noise", ["both", "image", "text"])
def test_noise_has_norm_epsilon_and_leaves_padding_alone(noise):
    method, batch = prepared(Mango, noise=noise, epsilon=0.7, image_mask=0, text_mask=0)
    clean = method.embed(batch)
    for side, noisy in method.perturb(batch, clean).items():
        expected = 0.7 * noisy.mask * (noise in (side, "both"))
        assert torch.allclose((noisy.values - clean[side].values).norm(dim=-1), expected, atol=1e-5)
    assert not batch.mask.all()


def test_regions_are_zeroed_and_masks_inserted_at_their_rates():
    method, batch = prepared(Mango, epsilon=0, image_mask=0.15, text_mask=0.3)
    draws = [method.perturb(batch, method.embed(batch)) for _ in range(40)]
    assert torch.stack([(d["image"].values == 0).all(-1) for d in draws]).float().mean() == pytest.approx(
        0.15, abs=0.02
    )
    inserted = sum(d["text"].mask.sum() - batch.mask.sum() for d in draws) / 40
    assert inserted / (batch.mask.sum() - 8) == pytest.approx(0.3, abs=0.04)


@given(st.lists(st.integers(2, 9), min_size=1, max_size=5), st.sampled_from([0, 0.15, 0.6, 1]), st.integers(9, 20))
def test_inserted_tokens_keep_order_ends_and_attention_masks(lengths, share, limit):
    torch.manual_seed(0)
    mask = torch.arange(max(lengths)) < torch.tensor(lengths)[:, None]
    tokens, new_mask = insert_masks((10 + torch.arange(max(lengths))) * mask, mask, share, 4, limit)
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
        method.model.zero_grad()
        method.after_step(step)
        changed += [step] * (not torch.equal(weights, next(method.generators.parameters())))
        replaced += [step] * (method.generators is not old)
        assert all(parameter.grad is None for parameter in method.model.parameters())
    assert (changed, replaced) == ([3, 6, 7, 9], [7])


def test_gaussian_noise_is_on_half_of_a_batch():
    method, batch = prepared(Gaussian)
    clean = method.embed(batch)
    deviations = (method.perturb(clean)["image"].values - clean["image"].values).flatten(1).std(1)
    assert sorted(deviations.tolist()) == pytest.approx([0] * 4 + [0.5] * 4, abs=0.07)


def test_pgd_ascends_within_the_ball_and_gives_the_gradient_of_its_loss(monkeypatch):
    method, batch = prepared(PGD, noise="text", pgd_steps=4)
    steps, ascend = [torch.zeros(())], method.ascend
    monkeypatch.setattr(method, "ascend", lambda noise: steps.append(ascend(noise)) or steps[-1])
    method.backward(batch)
    sides = method.embed(batch)
    clean = method.logits(sides)
    noisy = [method.logits(sides | {"text": plus_noise(sides["text"], noise.detach())}) for noise in steps[:4]]
    losses = [bce(logits, batch.targets) + symmetric_kl(logits, clean) for logits in noisy]
    assert losses == sorted(losses) and steps[-1].norm(dim=-1).max().item() == pytest.approx(1)
    expected = torch.autograd.grad(bce(clean, batch.targets) + sum(losses) / 4, list(method.model.parameters()))
    assert all(torch.allclose(p.grad, e, atol=1e-4) for p, e in zip(method.model.parameters(), expected, strict=True))


def test_symmetric_kl_and_the_schedule():
    p, q = torch.tensor([[0.5, 0.5]]), torch.tensor([[0.9, 0.1]])
    assert symmetric_kl(p.log(), q.log()) == pytest.approx(0.5108 + 0.3681, abs=1e-3)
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
