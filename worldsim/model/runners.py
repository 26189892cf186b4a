"""Ways to run the networks for inference. Each is derived from the one torch definition."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor, nn

from worldsim.model.dynamics import Dynamics
from worldsim.training.devices import autocast
from worldsim.training.exporting import Exported, Network


@dataclass(frozen=True)
class Runner:
    survey: Network
    denoiser: Network


def torch_runner(model: Dynamics, low_precision: bool = False) -> Runner:
    def wrap(network: nn.Module) -> Network:
        def run(*inputs: Tensor) -> Sequence[Tensor]:
            with autocast(inputs[0].device, low_precision):
                return network(*inputs)

        return run

    return Runner(wrap(model.survey), wrap(model.denoiser))


def onnx_runner(model: Dynamics) -> Runner:
    return Runner(Exported(model.survey), Exported(model.denoiser, any_size=True))


def fastest_runner(model: Dynamics, device: torch.device) -> Runner:
    """Move the model to `device`, and run it the quickest way there."""
    # diffusers' own `to` would import torch's compiler.
    nn.Module.to(model, device)
    nn.Module.to(model, memory_format=torch.channels_last)
    return onnx_runner(model) if device.type == "cpu" else torch_runner(model, low_precision=True)
