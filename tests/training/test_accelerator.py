from pathlib import Path

import pytest
import torch
from launching import run_python
from transformers import AutoModel

from artemis_hf.devices import process_state
from artemis_hf.errors import InputError
from artemis_hf.models.modeling_encoder import encoders_of

ROOT = Path(__file__).parents[2]


@pytest.mark.parametrize("name", ["sat", "patch-m2"])
def test_off_the_cpu_a_step_reads_no_value_back(tiny, name):
    """The meta device holds no values, so whatever would wait for a GPU fails there."""
    model = AutoModel.from_pretrained(tiny.speaker(name)).train().to("meta")
    shapes = {stream.features: encoder.description for stream, encoder in encoders_of(model).items()}
    with torch.device("meta"):
        ids = torch.ones(4, 7, dtype=torch.long)
        images = {name: torch.ones(4, each["vectors"], each["size"]) for name, each in shapes.items()}
    model(ids, labels=ids, emotion_ids=ids[:, 0], loss_only=True, **images).loss.backward()
    assert model.lm_head.weight.grad.shape == model.lm_head.weight.shape


def test_the_loss_that_ignores_padding_equals_the_one_that_skips_it(tiny, monkeypatch):
    model = AutoModel.from_pretrained(tiny.speaker("sat"))
    ids = torch.randint(4, 20, (3, 6), generator=torch.Generator().manual_seed(0))
    labels = ids.masked_fill(torch.arange(6) >= torch.tensor([[6], [2], [4]]), -100)
    inputs = {"features": torch.randn(3, 5, 24), "emotion_ids": ids[:, 0] % 9, "labels": labels, "loss_only": True}
    skipped = model(ids, **inputs, label_smoothing=0.1)
    monkeypatch.setattr(torch.Tensor, "is_cpu", False, raising=False)
    torch.testing.assert_close(dict(model(ids, **inputs, label_smoothing=0.1)), dict(skipped))


def test_accelerate_reads_our_configs():
    script = """
import sys
from accelerate.commands.env import env_command, env_command_parser
for path in sys.argv[1:]:
    env_command(env_command_parser().parse_args(["--config_file", path]))
"""
    paths = [ROOT / "accelerate_configs" / f"{name}.yaml" for name in ("one-gpu", "multi-gpu", "multi-node")]
    output = run_python("-c", script, *paths)
    assert [line.split()[-1] for line in output.splitlines() if "num_processes" in line] == ["1", "4", "8"]


def test_processes_that_cannot_work_together_are_refused(monkeypatch):
    process_state()
    monkeypatch.setenv("LOCAL_RANK", "1")
    monkeypatch.setenv("WORLD_SIZE", "2")
    with pytest.raises(InputError, match="ACCELERATE_USE_CPU=1"):
        process_state()
