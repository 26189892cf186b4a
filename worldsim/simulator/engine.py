"""What sessions and the server need from a simulator."""

from collections.abc import Sequence
from typing import Protocol

from worldsim_client.backend import Floats, Indices, ResetResult, Spec, Start, StepResult


class Engine(Protocol):
    """Episode slots, shared by any number of sessions and used by one thread at a time.

    Its input has been checked: slots are open and distinct, starts and actions fit the spec, and
    a slot has been reset before it steps. Results are fresh arrays in the order of `slots`.
    """

    @property
    def spec(self) -> Spec: ...

    def open(self, count: int) -> Indices: ...

    def release(self, slots: Indices) -> None: ...

    def reset(self, slots: Indices, starts: Sequence[Start]) -> ResetResult: ...

    def step(self, slots: Indices, actions: Floats) -> StepResult: ...
