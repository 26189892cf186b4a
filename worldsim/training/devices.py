"""Where and in what precision networks run."""

import os
from collections.abc import Callable

import torch


def pick_device(name: str | None = None) -> torch.device:
    """The device named or, by default, a GPU if there is one."""
    name = name or ("cuda" if torch.cuda.is_available() else "cpu")
    usable = ["cpu", *(f"cuda:{index}" for index in range(torch.cuda.device_count()))]
    name = f"cuda:{os.environ.get('LOCAL_RANK', 0)}" if name == "cuda" else name
    if name not in usable:
        raise ValueError(f"There is no device {name!r} here. Choose from {', '.join(usable)}.")
    if name != "cpu":
        torch.cuda.set_device(name)
    return torch.device(name)


def autocast(device: torch.device, enabled: bool = True) -> torch.autocast:
    """bfloat16 where the hardware has it. Emulated, it is several times slower than float32."""
    if device.type == "cuda":
        native = torch.cuda.is_bf16_supported(including_emulation=False)
    else:
        native = torch.cpu._is_avx512_bf16_supported()
    return torch.autocast(device.type, torch.bfloat16, enabled and native, cache_enabled=False)


class Graphed[Result]:
    """A function of tensors that stay in place, replayed as one CUDA graph after its first call.

    Each call has its effects once, and its result lasts until the next call.
    """

    def __init__(self, function: Callable[[], Result]) -> None:
        self._function = function
        self._graph: torch.cuda.CUDAGraph | None = None

    def __call__(self) -> Result:
        if self._graph:
            self._graph.replay()
            return self._result
        stream = torch.cuda.Stream()
        stream.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(stream):  # Libraries set themselves up on a first, ordinary run.
            result = self._function()
        self._graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(self._graph, stream=stream, capture_error_mode="thread_local"):
            self._result: Result = self._function()
        return result
