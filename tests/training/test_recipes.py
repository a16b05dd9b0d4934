"""Recipes, batches, learning rates and precision."""

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from artemis_hf.captioning.contract import KINDS
from artemis_hf.errors import InputError
from artemis_hf.models.modeling_encoder import streams_of
from artemis_hf.training.accelerator import choose_precision
from artemis_hf.training.batching import bucketed_batches
from artemis_hf.training.checkpoints import Progress
from artemis_hf.training.loop import planned_steps, rate_factor
from artemis_hf.training.recipe import load_recipe, parse_assignments
from artemis_hf.training.speaker_recipes import assembly_for


@pytest.mark.parametrize("speaker", ["sat", "m2", "patch-m2", "nn"])
@pytest.mark.parametrize("name", ["default", "paper"])
def test_every_recipe_fits_its_model(speaker, name):
    recipe = load_recipe(speaker, name, {})
    model = assembly_for(recipe).model_class
    assert model is KINDS[speaker]
    assert all(recipe.encoder_of(stream).pretrained for stream in streams_of(model))


def test_a_file_goes_over_the_default_and_settings_over_both(tmp_path):
    (tmp_path / "mine.yaml").write_text(
        "\ufeffepochs: 3\r\nlearning_rate: 1e-5\r\nconfig: {dropout: 1e-1}\r\n", "utf-8"
    )
    recipe = load_recipe("sat", tmp_path / "mine.yaml", parse_assignments(["epochs=4", "encoder.frozen=[a, b]"]))
    assert (recipe.epochs, recipe.learning_rate, recipe.config["dropout"]) == (4, 1e-5, 0.1)
    assert (recipe.encoder.frozen, recipe.encoder.name) == (["a", "b"], "google/siglip2-base-patch16-224")


@pytest.mark.parametrize(
    ("assignment", "message"),
    [
        ("epoch=3", "Unknown setting 'epoch'.*epochs"),
        ("encoder.tuned=true", "Unknown setting 'encoder.tuned'.*tune"),
        ("config.hiden_size=3", "Unknown setting 'config.hiden_size'.*hidden_size"),
        ("generation.beams=3", "Unknown setting 'generation.beams'"),
        ("generation.num_beams=0", "generation.num_beams"),
        ("generation.max_new_tokens=1.5", "generation.max_new_tokens"),
        ("generation.no_repeat_ngram_size=-1", "generation.no_repeat_ngram_size"),
        ("lora.rank=2", "no use for `lora`"),
        ("batch_size=0", "'batch_size'.*greater than 0"),
        ("learning_rate=.nan", "'learning_rate'"),
        ("config.dropout=high", "dropout"),
        ("config.dropout=1", "dropout"),
        ("config.hidden_size=-4", "hidden_size"),
        ("generation.temperature=0.3", "temperature"),
        ("model=os.path", "not a SpeakerModel"),
        ("model=nowhere.Model", "Cannot import"),
        ("epochs", "not KEY=VALUE"),
    ],
)
def test_a_wrong_setting_is_named(assignment, message):
    with pytest.raises(InputError, match=message):
        assembly_for(load_recipe("sat", "default", parse_assignments([assignment])))


def nested_aliases(level):
    return "\n".join(["a0: &a0 {x: 1}", *(f"a{n + 1}: &a{n + 1} " + level.replace("*", f"*a{n}") for n in range(30))])


@pytest.mark.parametrize(
    "text",
    [
        nested_aliases("[*, *, *, *]"),
        nested_aliases("{<<: [*, *, *, *]}"),
        "config: &me {again: *me}",
        "&me [*me]",
        "config: " + "[" * 40_000 + "]" * 40_000,
        "config: " + "{a: " * 2000 + "1" + "}" * 2000,
        "a: &a " + "x" * 9000 + "\nb: [" + "*a, " * 40 + "]",
        "a: &a [1]\nb: [" + "*a, " * 9000 + "]",
        "# " + "x" * 200_000,
        "seed: " + "9" * 9000,
        "seed: 2020-13-45",
    ],
    ids=range(11),
)
def test_a_recipe_or_a_value_that_is_deep_or_endless_is_refused(tmp_path, text):
    (tmp_path / "mine.yaml").write_text(text)
    with pytest.raises(InputError, match=r"mine\.yaml"):
        load_recipe("sat", tmp_path / "mine.yaml", {})
    with pytest.raises(InputError, match="--set config"):
        parse_assignments([f"config={text}"])


def test_so_are_such_settings_from_python():
    endless = {}
    endless["again"] = endless
    for settings in ({"config": endless}, {"config" + ".a" * 5000: 1}):
        with pytest.raises(InputError, match="too deep"):
            load_recipe("sat", "default", settings)


def test_a_plain_alias_is_read(tmp_path):
    (tmp_path / "mine.yaml").write_text("encoder: &both {name: x}\nregion_encoder: {<<: *both, regions: 3}")
    section = load_recipe("patch-m2", tmp_path / "mine.yaml", {}).region_encoder
    assert (section.name, section.regions) == ("x", 3)


@given(st.lists(st.integers(1, 60), min_size=1, max_size=400), st.integers(1, 9), st.integers(0, 99))
def test_an_epoch_has_every_row_once(lengths, size, seed):
    batches = bucketed_batches(np.array(lengths), size, (seed, 0))
    assert sorted(np.concatenate(batches)) == list(range(len(lengths)))
    assert len(batches) == -(-len(lengths) // size)


def test_bucketing_leaves_little_padding_and_changes_each_epoch():
    lengths = np.random.default_rng(0).integers(5, 40, size=6400)
    first, second = (bucketed_batches(lengths, 64, (0, epoch)) for epoch in (0, 1))
    assert sum(lengths[batch].max() * 64 for batch in first) < 1.03 * lengths.sum()
    assert not {frozenset(batch) for batch in first} & {frozenset(batch) for batch in second}


def test_the_m2_paper_schedule_is_the_transformers():
    recipe = load_recipe("m2", "paper", {})
    for step in (1, 500, 10_000, 90_000):
        expected = 512**-0.5 * min(step**-0.5, step * 10_000**-1.5)
        assert recipe.learning_rate * rate_factor(recipe, Progress(step - 1), 10**5) == pytest.approx(
            expected, rel=1e-3
        )


def test_the_plateau_schedule_is_pytorchs():
    recipe, progress = load_recipe("sat", "paper", {}), Progress()
    optimizer = torch.optim.SGD([torch.zeros(1)], lr=1)
    reference = torch.optim.lr_scheduler.ReduceLROnPlateau(optimizer, factor=0.5, patience=2, threshold=0)
    for nll in [5, 4, 4, 4.5, 4.2, 3, 3.5, 3.5, 3.5, 3.5, 3.5, 3.5, 2]:
        progress.record({"nll": nll}, "nll")
        reference.step(nll)
        assert rate_factor(recipe, progress, 100) == optimizer.param_groups[0]["lr"]


def test_the_linear_schedule():
    recipe = load_recipe("sat", "default", {"warmup_steps": 2, "epochs": 2, "min_steps": 7})
    assert planned_steps(recipe, steps_per_epoch=2) == 8
    assert [rate_factor(recipe, Progress(step), 8) * 6 for step in range(8)] == pytest.approx([3, 6, 6, 5, 4, 3, 2, 1])


@pytest.mark.parametrize(
    ("asked", "launched", "capable", "kernels", "expected"),
    [
        ("auto", "no", True, "AVX512", "bf16"),
        ("auto", "no", False, "AVX512", "float32"),
        ("auto", "no", True, "AVX2", "float32"),
        ("auto", "fp16", True, "AVX512", "fp16"),
        ("float32", "bf16", True, "AVX512", "float32"),
    ],
)
def test_bf16_only_where_the_cpu_has_it(monkeypatch, asked, launched, capable, kernels, expected):
    monkeypatch.setenv("ACCELERATE_MIXED_PRECISION", launched)
    monkeypatch.setattr(torch.cpu, "get_capabilities", lambda: {"avx512_bf16": capable}, raising=False)
    monkeypatch.setattr(torch.backends.cpu, "get_cpu_capability", lambda: kernels)
    assert choose_precision(asked, torch.device("cpu")) == expected
