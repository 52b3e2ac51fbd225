"""A card that PyTorch counts, and cannot run on. No machine has a GPU 94."""

import pytest
import torch

from vqagen.models.devices import best_device, visible_gpus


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
