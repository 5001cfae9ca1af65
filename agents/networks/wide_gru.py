"""A GRU over many sequences on a GPU, from the two kernels that `nn.GRUCell` calls there.

cuDNN sums its biases' gradients in few threads, and a loop under autograd takes the weights'
gradients anew at every step. Here one product and one sum serve all steps.
"""

from typing import Any

import torch
from torch import Tensor

from selfplay.agents.kernels import refuse_second_derivatives

aten = torch.ops.aten


class WideGRU(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, projected: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
        """From [T, B, 3H] to the states, [T, B, H], which start from zeros."""
        weight, bias = weight.clone(), bias.clone()  # aligned, as an optimiser's views are not
        state, states, gates = projected.new_zeros(projected.shape[1], weight.shape[1]), [], []
        for each in projected:
            state, kept = aten._thnn_fused_gru_cell(each, bias.addmm(state, weight.T), state)
            states.append(state)
            gates.append(kept)
        result = torch.stack(states)
        ctx.save_for_backward(weight, result, *gates)
        return result

    @staticmethod
    def backward(ctx: Any, *grads: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        refuse_second_derivatives()
        weight, states, *gates = ctx.saved_tensors
        carried, steps = torch.zeros_like(states[0]), []
        for grad, kept in reversed(list(zip(grads[0], gates, strict=True))):
            found = aten._thnn_fused_gru_cell_backward(carried.add_(grad), kept, False)
            carried = found[2].addmm_(found[1], weight)
            steps.append(found[:2])
        of_projected, of_recalled = map(torch.stack, zip(*reversed(steps), strict=True))
        of_weight = of_recalled[1:].flatten(0, 1).T @ states[:-1].flatten(0, 1)
        return of_projected, of_weight, of_recalled.sum((0, 1))
