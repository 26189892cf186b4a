"""Ways to run the networks for inference. Each is derived from the one torch definition."""

import io
import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import onnxruntime
import torch
from torch import Tensor, nn

from worldsim.model.dynamics import Dynamics
from worldsim.training.devices import autocast

Network = Callable[..., Sequence[Tensor]]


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
    """ONNX Runtime on the CPU, one thread a call: its callers spread episodes over the cores."""
    height, width, place_channels = model.place.shape
    channels = model.config.channels

    def window(depth: int) -> Tensor:
        return torch.zeros(2, depth, 16, 24)

    control, level = torch.zeros(2, model.controls), torch.ones(2, 1)
    history = window(channels * model.denoiser.frames)
    return Runner(
        _exported(model.survey, (torch.zeros(2, 2 * channels, height, width), control)),
        _exported(
            model.denoiser,
            (history, window(place_channels), control, window(channels), level),
            any_size=True,
        ),
    )


def _exported(network: nn.Module, example: tuple[Tensor, ...], any_size: bool = False) -> Network:
    names = [f"input{k}" for k in range(len(example))]
    axes = {
        name: {0: "n", 2: "height", 3: "width"} if any_size and tensor.dim() == 4 else {0: "n"}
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
