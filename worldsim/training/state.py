"""What a run holds besides its weights, so that a resumed run ends as an unbroken one would."""

from collections.abc import Mapping, Sequence

import torch
from accelerate import Accelerator
from accelerate.utils import gather_object
from torch import Tensor
from torch.optim import Optimizer


class RunState:
    def __init__(
        self,
        accelerator: Accelerator,
        optimisers: Sequence[Optimizer],
        memory: Mapping[str, Tensor],
        device: torch.device,
    ) -> None:
        """`memory` holds the tensors that the objectives change in place."""
        self._optimisers, self._memory = optimisers, memory
        self._prefix = f"process{accelerator.process_index}."
        self._random = torch.get_device_module(device) if device.type == "cuda" else torch

    def gathered(self) -> dict[str, Tensor]:
        """Every process must call this."""
        own = {**self._memory, "random": self._random.get_rng_state()}
        parts = gather_object([{self._prefix + name: value.cpu() for name, value in own.items()}])
        merged = self._optimiser_tensors() | {k: v for part in parts for k, v in part.items()}
        return {name: value.cpu().contiguous() for name, value in merged.items()}

    def restore(self, saved: Mapping[str, Tensor]) -> None:
        # Adam makes its state on its first step. The rates are still zero, so nothing moves.
        for optimiser in self._optimisers:
            for group in optimiser.param_groups:
                for weight in group["params"]:
                    weight.grad = torch.zeros_like(weight)
            optimiser.step()
        for name, tensor in self._optimiser_tensors().items():
            tensor.copy_(saved.get(name, torch.tensor(0)))
        # With other data or more processes than before, some of these must start afresh.
        for name, tensor in self._memory.items():
            if (found := saved.get(self._prefix + name)) is not None and (
                found.shape == tensor.shape
            ):
                tensor.copy_(found)
        found = saved.get(self._prefix + "random")
        if found is not None and found.shape == self._random.get_rng_state().shape:
            self._random.set_rng_state(found)

    def _optimiser_tensors(self) -> dict[str, Tensor]:
        return {
            f"optimiser{number}.{index}.{name}": value
            for number, optimiser in enumerate(self._optimisers)
            for index, state in optimiser.state_dict()["state"].items()
            for name, value in state.items()
        }
