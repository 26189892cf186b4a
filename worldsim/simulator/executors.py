"""How a batch of steps is laid on the hardware: over the CPU's cores, or as one CUDA graph."""

import math
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import contextmanager
from functools import partial
from typing import Any, Protocol

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from worldsim.training.devices import Graphed
from worldsim_client.backend import Floats, Indices

Advance = Callable[[Tensor, Tensor], Sequence[Tensor]]  # Steps these slots by these actions.
SPARE_SLOT = 0  # No episode's: it takes the padding that rounds a batch up to a graph's size.
MOST_THREADS = 8  # More would only queue for the interpreter's lock.
LARGEST_SHARE = 32  # More is no quicker, and allocators keep the memory of their largest call.
LARGEST_GRAPH = 1024


class Executor(Protocol):
    def step(self, slots: Indices, actions: Floats) -> Sequence[NDArray[Any]]: ...

    def call(self, function: Callable[[], Any]) -> Any: ...

    def slots_moved(self) -> None: ...


def executor_for(advance: Advance, device: torch.device) -> Executor:
    return CudaExecutor(advance, device) if device.type == "cuda" else CpuExecutor(advance)


class CpuExecutor:
    """Each core takes its share of the episodes through the whole step, on one thread.

    The tensors are too small to share between cores, and idle OpenMP threads would spin against
    the client's.
    """

    def __init__(self, advance: Advance) -> None:
        self._advance = advance
        usual = torch.get_num_threads()
        self._threads = min(usual, MOST_THREADS)
        self._pool = ThreadPoolExecutor(self._threads, "worldsim-step")
        everyone = threading.Barrier(self._threads)

        def go_single() -> None:
            torch.get_num_threads()  # A thread's first use of torch would undo the next line.
            torch.set_num_threads(1)
            everyone.wait()

        wait([self._pool.submit(go_single) for _ in range(self._threads)])
        torch.set_num_threads(usual)  # The setting is also the default for threads yet to start.

    def step(self, slots: Indices, actions: Floats) -> Sequence[NDArray[Any]]:
        if len(slots) == 1:  # Waking another thread would take a quarter of the step's time.
            with _one_thread():
                return [
                    p.numpy() for p in self._advance(torch.tensor(slots), torch.tensor(actions))
                ]
        rounds = math.ceil(len(slots) / (self._threads * LARGEST_SHARE))
        shares = min(self._threads * rounds, len(slots))
        inputs = (torch.tensor(array).tensor_split(shares) for array in (slots, actions))
        results = self._pool.map(self._advance, *inputs)
        return [
            np.concatenate([part.numpy() for part in parts]) for parts in zip(*results, strict=True)
        ]

    def call(self, function: Callable[[], Any]) -> Any:
        return self._pool.submit(function).result()

    def slots_moved(self) -> None:
        """Nothing here holds on to them."""


@contextmanager
def _one_thread() -> Iterator[None]:
    usual = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        yield
    finally:
        torch.set_num_threads(usual)


class CudaExecutor:
    """One transfer to the device, one graph replay and one transfer back for each batch."""

    def __init__(self, advance: Advance, device: torch.device) -> None:
        self._advance, self._device = advance, device
        self._graphs: dict[int, tuple[Tensor, Graphed[tuple[Tensor, Sequence[Tensor]]]]] = {}

    def step(self, slots: Indices, actions: Floats) -> Sequence[NDArray[Any]]:
        count = len(slots)
        if count > LARGEST_GRAPH:
            halves = (
                self.step(slots[half], actions[half])
                for half in np.array_split(np.arange(count), 2)
            )
            return [np.concatenate(parts) for parts in zip(*halves, strict=True)]
        size = 1 << (count - 1).bit_length()
        request = np.full((size, 1 + actions.shape[1]), SPARE_SLOT, np.float32)
        request[:count, 0], request[:count, 1:] = slots, actions
        with torch.cuda.device(self._device):
            if size not in self._graphs:
                buffer = torch.zeros(request.shape, device=self._device)
                self._graphs[size] = buffer, Graphed(partial(self._packed, buffer))
            buffer, graph = self._graphs[size]
            buffer.copy_(torch.from_numpy(request))
            packed, outputs = graph()
            reply = torch.empty(packed.shape, dtype=torch.uint8, pin_memory=True).copy_(packed)
        parts = reply.split([output.nbytes for output in outputs])
        return [
            part.view(like.dtype).view(like.shape)[:count].numpy()
            for part, like in zip(parts, outputs, strict=True)
        ]

    def _packed(self, request: Tensor) -> tuple[Tensor, Sequence[Tensor]]:
        outputs = self._advance(request[:, 0].long(), request[:, 1:])
        # `contiguous` would keep the stride of a lone value, which then cannot be seen as bytes.
        dense = (output.clone(memory_format=torch.contiguous_format) for output in outputs)
        return torch.cat([output.view(-1).view(torch.uint8) for output in dense]), outputs

    def call(self, function: Callable[[], Any]) -> Any:
        return function()

    def slots_moved(self) -> None:
        self._graphs.clear()  # A graph holds the addresses of the tensors that it ran on.
