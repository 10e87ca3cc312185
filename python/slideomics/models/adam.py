"""Torch's fused Adam step. `torch.optim.Adam` would import torch's compiler, which takes over a second."""

import torch
from torch import nn
from torch.optim.adam import adam


class Adam:
    def __init__(self, module: nn.Module, learning_rate: float, weight_decay: float = 0) -> None:
        self.learning_rate, self.weight_decay = learning_rate, weight_decay
        self._state = [
            (p, torch.zeros_like(p), torch.zeros_like(p), p.new_zeros(())) for p in module.parameters()
        ]

    def step(self, loss: torch.Tensor) -> None:
        """Move the parameters that `loss` depends on."""
        loss.backward()
        moved = (state for state in self._state if state[0].grad is not None)
        parameters, means, squares, steps = map(list, zip(*moved, strict=True))
        with torch.no_grad():
            adam(
                parameters,
                [parameter.grad for parameter in parameters],
                means,
                squares,
                [],
                steps,
                fused=True,
                amsgrad=False,
                beta1=0.9,
                beta2=0.999,
                lr=self.learning_rate,
                weight_decay=self.weight_decay,
                eps=1e-8,
                maximize=False,
            )
        for parameter in parameters:
            parameter.grad = None
