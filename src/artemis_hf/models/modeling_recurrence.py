"""SAT's loop over the words of whole captions, as one operation with its own backward pass.

Autograd would keep each step's [sequences, vectors, size] energies, and add a gradient to every weight at every step.
Here the energies are never kept, and each weight's gradient is one matrix product over all steps.
"""

from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.autograd.function import once_differentiable
from torch.nn import functional

from .modeling_operations import weighted_sum


class RecurrenceWeights(NamedTuple):
    state: Tensor  # from the hidden state to the attention's query, the context's gate and the LSTM's gates
    state_bias: Tensor
    context: Tensor  # from the gated context to the LSTM's gates
    score: Tensor  # [1, attention size]
    score_bias: Tensor  # the softmax cancels it


class _Step(NamedTuple):
    """What the backward pass needs."""

    floor: Tensor  # minus the query: a key above it passes the rectifier
    opening: Tensor  # of the context's gate
    gates: Tensor  # after their sigmoids
    earlier_cell: Tensor
    squashed_cell: Tensor


def _tanh(doubled_sigmoid: Tensor) -> Tensor:
    """tanh(x) from sigmoid(2x), which a CPU computes several times faster."""
    return 2 * doubled_sigmoid - 1


class Recurrence(torch.autograd.Function):
    """Gives the hidden states, gated contexts and attention, each [steps, sequences, size], and the last cell.

    `inputs` is each step's part of the LSTM's gates, and `kept` its dropout on the hidden state, or None. Products
    are in the type of `keys`, and the cell is in float32 or more.
    """

    @staticmethod
    def forward(
        ctx: Any, inputs: Tensor, keys: Tensor, values: Tensor, hidden: Tensor, cell: Tensor, kept: Any, *parts: Tensor
    ) -> tuple[Tensor, ...]:
        weights, exact = RecurrenceWeights(*parts), torch.promote_types(keys.dtype, torch.float32)
        sizes, size = (keys.shape[2], values.shape[2], inputs.shape[2]), hidden.shape[1]
        cell, energy, steps = cell.to(exact), torch.empty_like(keys), []
        hiddens, contexts, attentions = [hidden], [], []
        for step, step_input in enumerate(inputs):
            query, opening, gates = functional.linear(hiddens[-1], weights.state, weights.state_bias).split(sizes, 1)
            # relu(key + query) is max(key, -query) + query, and the last term is the same for every vector.
            torch.maximum(keys, (floor := -query)[:, None], out=energy)
            attentions.append(functional.linear(energy, weights.score)[..., 0].softmax(-1).to(keys.dtype))
            contexts.append((opening := opening.sigmoid()) * weighted_sum(attentions[-1], values))
            gates = torch.addmm(gates + step_input, contexts[-1], weights.context.T).to(exact)
            gates[:, 2 * size : 3 * size] *= 2
            write, keep, content, show = gates.sigmoid_().chunk(4, 1)
            earlier, cell = cell, torch.addcmul(keep * cell, write, _tanh(content))
            squashed = _tanh((2 * cell).sigmoid_())
            hiddens.append((show * squashed if kept is None else show * squashed * kept[step]).to(keys.dtype))
            steps.append(_Step(floor, opening, gates, earlier, squashed))
        states, gated, attention = torch.stack(hiddens), torch.stack(contexts), torch.stack(attentions)
        ctx.save_for_backward(keys, values, kept, states, gated, attention, *parts, *(t for s in steps for t in s))
        return states[1:].clone(), gated, attention, cell

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, *given: Tensor) -> tuple[Tensor | None, ...]:
        """`d_x` is the gradient with respect to x."""
        d_outputs, d_contexts, d_attentions, d_cell = given
        keys, values, kept, states, contexts, attentions, *rest = ctx.saved_tensors
        weights, saved, each = RecurrenceWeights(*rest[:5]), rest[5:], len(_Step._fields)
        sizes = keys.shape[2], values.shape[2], len(weights.context)
        d_products = keys.new_empty(len(contexts), len(keys), sum(sizes))  # of the hidden state with `weights.state`
        d_queries, d_openings, d_gates = d_products.split(sizes, 2)
        # Both lack the factor `weights.score` until the end, so that they give its gradient too.
        d_keys, d_score = torch.zeros_like(keys), d_cell.new_zeros(sizes[0])
        d_hidden, d_sums, passed = torch.zeros_like(states[0]), torch.empty_like(contexts), torch.empty_like(keys)
        for index in reversed(range(len(contexts))):
            step, attention = _Step(*saved[each * index : each * (index + 1)]), attentions[index]
            d_output = d_hidden.to(d_cell.dtype) + d_outputs[index]
            d_gates[index], d_cell = _cell_backward(step, d_output if kept is None else d_output * kept[index], d_cell)

            d_context = torch.addmm(d_contexts[index], d_gates[index], weights.context)
            d_sums[index] = d_context * step.opening
            d_openings[index] = (d_context - d_sums[index]) * contexts[index]
            d_attention = (d_sums[index, :, None] @ values.mT)[:, 0].to(d_cell.dtype) + d_attentions[index]
            d_scores = (attention * (d_attention - (attention * d_attention).sum(1, keepdim=True))).to(keys.dtype)

            torch.gt(keys, step.floor[:, None], out=passed)
            d_keys.addcmul_(passed, d_scores[..., None])
            d_query = weighted_sum(d_scores, passed)
            d_score -= (d_query * step.floor).sum(0)
            d_queries[index] = d_query * weights.score
            d_hidden = d_products[index] @ weights.state

        flat = d_products.flatten(0, 1)
        d_weights = RecurrenceWeights(
            state=flat.T @ states[:-1].flatten(0, 1),
            state_bias=flat.sum(0),
            context=(d_inputs := d_gates.contiguous()).flatten(0, 1).T @ contexts.flatten(0, 1),
            score=(d_score + (d_keys * keys).sum((0, 1)))[None],
            score_bias=torch.zeros_like(weights.score_bias),
        )
        d_values = attentions.permute(1, 2, 0) @ d_sums.transpose(0, 1) if ctx.needs_input_grad[2] else None
        return d_inputs, d_keys.mul_(weights.score), d_values, d_hidden, d_cell, None, *d_weights


def _cell_backward(step: _Step, d_hidden: Tensor, d_cell: Tensor) -> tuple[Tensor, Tensor]:
    """The gradients of the gates before their sigmoids, and of the earlier cell."""
    write, keep, content, show = step.gates.chunk(4, 1)
    d_cell = torch.addcmul(d_cell, d_hidden * show, 1 - step.squashed_cell.square())
    parts = d_cell * _tanh(content), d_cell * step.earlier_cell, 4 * d_cell * write, d_hidden * step.squashed_cell
    return torch.cat(parts, 1).mul_(torch.addcmul(step.gates, step.gates, step.gates, value=-1)), d_cell * keep
