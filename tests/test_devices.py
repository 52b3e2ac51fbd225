"""A card that PyTorch counts, and cannot run on. No machine has a GPU 94."""

from functools import partial

import pytest
import torch

from vqagen.core.errors import InputError
from vqagen.models.answering.local import on_each_device
from vqagen.models.batching import halving_if_memory_runs_out
from vqagen.models.devices import GPUIsFull, best_device, visible_gpus


@pytest.fixture(autouse=True)
def unusable_card(monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "94")
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)


def test_it_gets_no_worker(caplog):
    assert visible_gpus() == []
    assert "Leaving out GPU 94" in caplog.text and "driver" in caplog.text


def test_models_go_to_the_cpu_aloud(caplog, monkeypatch):
    def no_kernel(*_, **__):
        raise RuntimeError("CUDA error: no kernel image is available")

    monkeypatch.setattr(torch, "ones", no_kernel)
    assert best_device.__wrapped__() == "cpu" and "no kernel image" in caplog.text


def test_a_batch_is_halved_until_it_fits():
    def fits_two(batch):
        if len(batch) > 2:
            raise torch.OutOfMemoryError
        return [-number for number in batch]

    assert halving_if_memory_runs_out(fits_two, list(range(7))) == [-number for number in range(7)]


def test_a_full_gpu_is_left_out_unless_it_is_the_last(monkeypatch, caplog):
    def load(device, full):
        if device in full:
            raise GPUIsFull("no room")
        return device

    monkeypatch.setattr("vqagen.models.answering.local.usable_devices", lambda: ["cuda:0", "cuda:1"])
    assert on_each_device(partial(load, full=["cuda:0"])) == ["cuda:1"] and "Leaving out cuda:0" in caplog.text
    with pytest.raises(InputError, match="no room"):
        on_each_device(partial(load, full=["cuda:0", "cuda:1"]))
