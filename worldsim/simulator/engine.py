"""What sessions and the server need from a simulator."""

from collections.abc import Sequence
from typing import Protocol

from worldsim_client.backend import (
    Floats,
    Indices,
    Observations,
    ResetResult,
    Spec,
    Start,
    StepResult,
)


class Engine(Protocol):
    """Episode slots, shared by any number of sessions and used by one thread at a time.

    Its input has been checked: slots are open and distinct, starts and actions fit the spec, and
    a slot has been reset before it steps. Results are fresh arrays in the order of `slots`.
    """

    @property
    def spec(self) -> Spec: ...

    @property
    def identity(self) -> bytes:
        """Equal for two engines if each can continue from the other's states."""

    @property
    def state_bytes(self) -> int:
        """The size of one slot's state."""

    @property
    def may_refuse(self) -> bool:
        """Whether `step` and `say` can raise a `RewardError`."""

    @property
    def takes_words(self) -> bool: ...

    def open(self, count: int) -> Indices: ...

    def release(self, slots: Indices) -> None: ...

    def reset(self, slots: Indices, starts: Sequence[Start]) -> ResetResult: ...

    def step(self, slots: Indices, actions: Floats) -> StepResult: ...

    def say(self, slots: Indices, commands: Sequence[str]) -> StepResult:
        """One frame of each slot's clip. An empty command goes on with the clip under way."""

    def save(self, slots: Indices) -> Sequence[bytes]:
        """Each slot's state."""

    def load(self, slots: Indices, states: Sequence[bytes]) -> Observations: ...
