"""Training on several processes at once, as `accelerate launch` or `torchrun` starts them."""

import os

import torch
from accelerate import Accelerator, PartialState
from torch import Tensor, nn


def join(device: torch.device) -> PartialState:
    """This process's place among the others. Alone, it is the first of one."""
    return PartialState(cpu=device.type == "cpu" and int(os.environ.get("WORLD_SIZE", 1)) > 1)


def average_gradients(accelerator: Accelerator, model: nn.Module) -> None:
    """In one exchange. Objectives call parts of a model, which a DDP wrapper would not see."""
    if accelerator.num_processes > 1:
        gradients = [weight.grad for weight in model.parameters() if weight.grad is not None]
        mean = accelerator.reduce(torch.cat([each.flatten() for each in gradients]), "mean")
        for gradient, part in zip(
            gradients, mean.split([each.numel() for each in gradients]), strict=True
        ):
            gradient.copy_(part.view(gradient.shape))


def agreed(accelerator: Accelerator, values: Tensor) -> list[float]:
    """The mean over the processes, so that all of them take the same decisions from it."""
    return list(accelerator.reduce(values, "mean").tolist())
