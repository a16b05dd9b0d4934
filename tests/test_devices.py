import pytest
import torch

from artemis_hf.devices import default_device


@pytest.mark.parametrize(
    ("variables", "expected"),
    [
        ({}, "cuda"),
        ({"LOCAL_RANK": "3"}, "cuda:1"),
        ({"ACCELERATE_USE_CPU": "1"}, "cpu"),
        ({"ACCELERATE_TORCH_DEVICE": "mps"}, "mps"),
    ],
)
def test_the_default_device_follows_the_launcher(variables, expected, monkeypatch):
    for name, answer in {"current_accelerator": torch.device("cuda"), "is_available": True, "device_count": 2}.items():
        monkeypatch.setattr(torch.accelerator, name, lambda answer=answer: answer)
    monkeypatch.setattr("os.environ", variables)
    assert default_device() == torch.device(expected)
