"""Ways to run the networks for inference. Each is derived from the one torch definition."""

import io
import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import onnxruntime
import torch
from torch import Tensor, nn

from worldsim.model.dynamics import Dynamics
from worldsim.model.networks import PLACE_CHANNELS
from worldsim.training.devices import autocast
from worldsim_client.backend import HISTORY

Network = Callable[..., Sequence[Tensor]]


@dataclass(frozen=True)
class Runner:
    scout: Network
    denoiser: Network


def torch_runner(model: Dynamics, low_precision: bool = False) -> Runner:
    def wrap(network: nn.Module) -> Network:
        def run(*inputs: Tensor) -> Sequence[Tensor]:
            with autocast(inputs[0].device, low_precision):
                return network(*inputs)

        return run

    return Runner(wrap(model.scout), wrap(model.denoiser))


def onnx_runner(model: Dynamics) -> Runner:
    """ONNX Runtime on the CPU, one thread a call: its callers spread episodes over the cores."""

    def picture(channels: int) -> Tensor:
        return torch.zeros(2, channels, 16, 24)

    control, level = torch.zeros(2, model.controls), torch.ones(2, 1)
    window = (picture(3 * HISTORY), picture(PLACE_CHANNELS), control, picture(3), level)
    return Runner(_exported(model.scout, (picture(6), control)), _exported(model.denoiser, window))


def _exported(network: nn.Module, example: tuple[Tensor, ...]) -> Network:
    names = [f"input{k}" for k in range(len(example))]
    axes = {
        name: {0: "n", 2: "height", 3: "width"} if tensor.dim() == 4 else {0: "n"}
        for name, tensor in zip(names, example, strict=True)
    }
    graph = io.BytesIO()
    # The tracing exporter is deprecated, but its successor takes ten times as long to start.
    with warnings.catch_warnings(action="ignore"):
        torch.onnx.export(
            network,
            example,
            graph,  # type: ignore[arg-type]
            dynamo=False,
            input_names=names,
            dynamic_axes=axes,
            opset_version=17,
        )
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    options.log_severity_level = 3
    session = onnxruntime.InferenceSession(graph.getvalue(), options, ["CPUExecutionProvider"])

    def run(*inputs: Tensor) -> Sequence[Tensor]:
        feed = {
            name: tensor.contiguous().numpy() for name, tensor in zip(names, inputs, strict=True)
        }
        return [torch.from_numpy(output) for output in session.run(None, feed)]

    return run


def fastest_runner(model: Dynamics, device: torch.device) -> Runner:
    """Move the model to `device`, and run it the quickest way there."""
    model.to(device, memory_format=torch.channels_last)
    return onnx_runner(model) if device.type == "cpu" else torch_runner(model, low_precision=True)
