"""The authors' two models, written out plainly from their published description, over their own weight names."""

import torch
from torch.nn import functional


def _linear(weights, name, inputs):
    return functional.linear(inputs, weights[f"{name}.weight"], weights.get(f"{name}.bias"))


def _norm(weights, name, inputs):
    return functional.layer_norm(inputs, inputs.shape[-1:], weights[f"{name}.weight"], weights[f"{name}.bias"])


def _random(shapes, without_bias):
    biases = {f"{name}.bias": shape[:1] for name, shape in shapes.items() if name not in without_bias}
    shapes = {f"{name}.weight": shape for name, shape in shapes.items()} | biases
    return {name: torch.randn(shape) / shape[-1] ** 0.5 + ("norm.weight" in name) for name, shape in shapes.items()}


def random_sat(words, feature, grounded, word=8, hidden=12, attention=10):
    shapes = {
        "word_embedding": (words, word),
        "attention.encoder_att": (attention, feature),
        "attention.decoder_att": (attention, hidden),
        "attention.full_att": (1, attention),
        "init_h": (hidden, feature),
        "init_c": (hidden, feature),
        "f_beta": (feature, hidden),
        "next_word": (words, hidden),
    } | ({"auxiliary_net.0": (9, 9)} if grounded else {})
    cell = torch.nn.LSTMCell(word + feature + 9 * grounded, hidden).state_dict(prefix="decode_step.")
    return {f"decoder.{name}": tensor for name, tensor in (_random(shapes, ["word_embedding"]) | cell).items()}


def sat_logits(weights, features, ids, emotions):
    weights = {name.removeprefix("decoder."): tensor for name, tensor in weights.items()}
    cell = [weights[f"decode_step.{name}"] for name in ("weight_ih", "weight_hh", "bias_ih", "bias_hh")]
    h, c = (_linear(weights, name, features.mean(1)) for name in ("init_h", "init_c"))
    mood = [] if emotions is None else [_linear(weights, "auxiliary_net.0", torch.eye(9)[emotions]).relu()]
    logits = []
    for word in ids.T:
        energy = (
            _linear(weights, "attention.encoder_att", features) + _linear(weights, "attention.decoder_att", h)[:, None]
        )
        alpha = _linear(weights, "attention.full_att", energy.relu()).softmax(1)
        z = _linear(weights, "f_beta", h).sigmoid() * (alpha * features).sum(1)
        h, c = torch.lstm_cell(torch.cat([weights["word_embedding.weight"][word], z, *mood], 1), (h, c), *cell)
        logits.append(_linear(weights, "next_word", h))
    return torch.stack(logits, 1)


def random_m2(words, feature, size=16, inner=24, slots=5):
    tables = {"decoder.word_emb": (words, size), "decoder.fc": (words, size), "decoder.pos_emb": (55, size)}
    shapes, memory = {"encoder.fc": (size, feature), "encoder.layer_norm": (size,)} | tables, {}
    for index in range(3):
        encoder, decoder = f"encoder.layers.{index}", f"decoder.layers.{index}"
        for name in (f"{encoder}.mhatt", f"{decoder}.self_att", f"{decoder}.enc_att"):
            shapes |= {f"{name}.attention.fc_{part}": (size, size) for part in "qkvo"} | {f"{name}.layer_norm": (size,)}
        for name in (f"{encoder}.pwff", f"{decoder}.pwff"):
            shapes |= {f"{name}.fc1": (inner, size), f"{name}.fc2": (size, inner), f"{name}.layer_norm": (size,)}
        shapes |= {f"{decoder}.fc_alpha{level}": (size, 2 * size) for level in (1, 2, 3)}
        memory |= {f"{encoder}.mhatt.attention.m_{part}": torch.randn(1, slots, size) / 3 for part in "kv"}
    return _random(shapes, tables) | memory | {"decoder.running_seq": torch.zeros(1)}


def m2_logits(weights, regions, ids, heads):
    def attention(name, x, source, causal=False):
        q, k, v = (
            _linear(weights, f"{name}.attention.fc_{p}", t) for p, t in zip("qkv", (x, source, source), strict=True)
        )
        if (slots := weights.get(f"{name}.attention.m_k")) is not None:
            k = torch.cat([k, (slots * (x.shape[-1] / heads) ** 0.5).expand(len(x), -1, -1)], 1)
            v = torch.cat([v, (weights[f"{name}.attention.m_v"] * slots.shape[1] ** 0.5).expand(len(x), -1, -1)], 1)
        parts = zip(*(t.chunk(heads, -1) for t in (q, k, v)), strict=True)
        mixed = torch.cat([functional.scaled_dot_product_attention(*part, is_causal=causal) for part in parts], -1)
        return _norm(weights, f"{name}.layer_norm", x + _linear(weights, f"{name}.attention.fc_o", mixed))

    def feed_forward(name, x):
        inner = _linear(weights, f"{name}.pwff.fc1", x).relu()
        return _norm(weights, f"{name}.pwff.layer_norm", x + _linear(weights, f"{name}.pwff.fc2", inner))

    x, levels = _norm(weights, "encoder.layer_norm", _linear(weights, "encoder.fc", regions).relu()), []
    for layer in (f"encoder.layers.{index}" for index in range(3)):
        levels.append(x := feed_forward(layer, attention(f"{layer}.mhatt", x, x)))
    y = weights["decoder.word_emb.weight"][ids] + weights["decoder.pos_emb.weight"][1 : ids.shape[1] + 1]
    for layer in (f"decoder.layers.{index}" for index in range(3)):
        s = attention(f"{layer}.self_att", y, y, causal=True)
        seen = [attention(f"{layer}.enc_att", s, level) for level in levels]
        gated = [
            _linear(weights, f"{layer}.fc_alpha{j}", torch.cat([s, c], -1)).sigmoid() * c for j, c in enumerate(seen, 1)
        ]
        y = feed_forward(layer, sum(gated) / 3**0.5)
    return _linear(weights, "decoder.fc", y)
