"""The Muon optimiser (Jordan et al. 2024), for convolutions and fit for CUDA graphs.

`torch.optim.Muon` takes only matrices, one at a time, and works in bfloat16 on any processor.
"""

from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor

MOMENTUM, ITERATIONS = 0.95, 5


class Muon(torch.optim.Optimizer):
    def __init__(self, groups: Iterable[dict[str, Any]], weight_decay: float) -> None:
        """Each group has `params` and `lr`, a tensor. Weights of one shape step as one batch."""
        batches = [
            group | {"params": [weight for weight in group["params"] if weight.shape == shape]}
            for group in groups
            for shape in dict.fromkeys(weight.shape for weight in group["params"])
        ]
        super().__init__(batches, {"weight_decay": weight_decay})
        for group in self.param_groups:
            velocity = torch.zeros_like(torch.stack(group["params"]).flatten(2))
            self.state[group["params"][0]]["velocity"] = velocity.detach()

    @torch.no_grad()
    def step(self, closure: Any = None) -> Any:
        for group in self.param_groups:
            weights, rate = group["params"], group["lr"]
            velocity = self.state[weights[0]]["velocity"]
            if all(weight.grad is None for weight in weights):
                continue
            found = [torch.zeros_like(w) if w.grad is None else w.grad for w in weights]
            gradients = torch.stack(found).flatten(2)
            velocity.lerp_(gradients, 1 - MOMENTUM)
            update = _orthogonalised(gradients.lerp_(velocity, MOMENTUM))
            # This gives updates the size of Adam's, so that one rate serves both.
            update = update * (0.2 * max(update.shape[1:]) ** 0.5 * rate)
            torch._foreach_mul_(weights, 1 - rate * group["weight_decay"])
            torch._foreach_sub_(weights, update.unflatten(2, weights[0].shape[1:]).unbind())


def _orthogonalised(matrices: Tensor) -> Tensor:
    if matrices.shape[1] > matrices.shape[2]:
        return _orthogonalised(matrices.mT).mT
    x = matrices / (matrices.norm(dim=(1, 2), keepdim=True) + 1e-12)
    x = x.bfloat16() if x.is_cuda else x
    if x.is_cuda or x.shape[2] < 3 * x.shape[1]:
        for _ in range(ITERATIONS):
            x = _newton_schulz(x @ x.mT) @ x
        return x.float()
    # The same product, from small square matrices alone. It needs float32's precision.
    gram = x @ x.mT
    product = factor = _newton_schulz(gram)
    for _ in range(ITERATIONS - 1):
        gram = factor @ gram @ factor
        product = (factor := _newton_schulz(gram)) @ product
    return product @ x


def _newton_schulz(gram: Tensor) -> Tensor:
    factor = torch.baddbmm(gram, gram, gram, beta=-4.775, alpha=2.0315)
    factor.diagonal(dim1=1, dim2=2).add_(3.4445)
    return factor
