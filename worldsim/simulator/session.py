"""One client's share of an engine. Nothing reaches the engine without passing these checks."""

from collections.abc import Sequence

import numpy as np

from worldsim.simulator.engine import Engine
from worldsim_client.backend import Floats, Indices, ResetResult, Start, StepResult
from worldsim_client.spaces import checked_actions
from worldsim_client.starts import checked_start


class Session:
    """A `Backend` whose envs are `count` slots of `engine`."""

    def __init__(self, engine: Engine, count: int) -> None:
        self.spec = engine.spec
        self._engine = engine
        self._slots = engine.open(count)
        self._started = np.zeros(count, np.bool_)
        self._closed = False

    def reset(self, envs: Indices, starts: Sequence[Start]) -> ResetResult:
        slots = self._checked_slots(envs)
        if len(starts) != len(slots):
            raise ValueError(f"Give one start for each env: {len(slots)}, not {len(starts)}.")
        result = self._engine.reset(slots, [checked_start(start, self.spec) for start in starts])
        self._started[envs] = True
        return result

    def step(self, envs: Indices, actions: Floats) -> StepResult:
        return self._engine.step(*self.checked_step(envs, actions))

    def checked_step(self, envs: Indices, actions: Floats) -> tuple[Indices, Floats]:
        """The arguments for `Engine.step`, which a server may join with other sessions'."""
        slots = self._checked_slots(envs)
        if not self._started[envs].all():
            raise ValueError("The episode has not started. Call reset() before step().")
        return slots, checked_actions(actions, self.spec, len(slots))

    def close(self) -> None:
        if not self._closed:
            self._closed = True
            self._engine.release(self._slots)

    def _checked_slots(self, envs: Indices) -> Indices:
        if self._closed:
            raise ValueError("This env was closed. Make a new env.")
        count, numbers = len(self._slots), envs.tolist()
        if not 0 < len(set(numbers)) == len(numbers) or min(numbers) < 0 or max(numbers) >= count:
            raise ValueError(f"Name one or more distinct envs, from 0 to {count - 1}.")
        return self._slots[envs]
