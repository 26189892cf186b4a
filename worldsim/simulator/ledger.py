"""One client's envs: their slots and their progress. Nothing reaches an engine unchecked by it."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from worldsim.simulator.engine import Engine
from worldsim.simulator.snapshots import Snapshot
from worldsim_client.backend import (
    Floats,
    Indices,
    Observations,
    ResetResult,
    RestoreResult,
    Start,
    StepResult,
)
from worldsim_client.clips import NO_WORDS
from worldsim_client.spaces import checked_actions, checked_commands, checked_plan
from worldsim_client.starts import checked_start


class Saying(NamedTuple):
    """The envs whose clips go on, and the arguments of the engine's next `say`."""

    envs: Indices
    slots: Indices
    commands: Sequence[str]

    def after(self, frame: StepResult) -> "Saying":
        going = ~np.asarray(frame.last)
        return Saying(self.envs[going], self.slots[going], [""] * int(going.sum()))


class Ledger:
    """Its checks change nothing, and it never calls the engine, so a server may queue the work."""

    def __init__(self, engine: Engine, slots: Indices) -> None:
        self._engine, self._slots = engine, slots
        self._started: set[int] = set()
        self._instructions = np.full(len(slots), "", object)
        self._steps = np.zeros(len(slots), np.int64)
        self._success = np.zeros(len(slots), np.bool_)

    def slots(self, envs: Indices, started: bool = False) -> Indices:
        count, numbers = len(self._slots), set(envs.tolist())
        if not 0 < len(numbers) == len(envs) or min(numbers) < 0 or max(numbers) >= count:
            raise ValueError(f"Name one or more distinct envs, from 0 to {count - 1}.")
        if started and not numbers <= self._started:
            raise ValueError(
                "The episode has not started. Call reset() before step() or snapshot()."
            )
        return self._slots[envs]

    def checked_reset(self, envs: Indices, starts: Sequence[Start]) -> tuple[Indices, list[Start]]:
        slots = self.slots(envs)
        if len(starts) != len(slots):
            raise ValueError(f"Give one start for each env: {len(slots)}, not {len(starts)}.")
        return slots, [checked_start(start, self._engine.spec) for start in starts]

    def checked_step(self, envs: Indices, actions: Floats) -> tuple[Indices, Floats]:
        slots = self.slots(envs, started=True)
        return slots, checked_actions(actions, self._engine.spec, len(slots))

    def checked_plan(self, envs: Indices, plan: Floats) -> tuple[Indices, Floats]:
        slots = self.slots(envs, started=True)
        return slots, checked_plan(plan, self._engine.spec, len(slots))

    def checked_say(self, envs: Indices, commands: Sequence[str]) -> Saying:
        if not self._engine.takes_words:
            raise ValueError(NO_WORDS)
        slots = self.slots(envs, started=True)
        return Saying(envs, slots, checked_commands(commands, len(slots)))

    def checked_restore(
        self, envs: Indices, sealed: Sequence[bytes]
    ) -> tuple[Indices, list[Snapshot]]:
        slots = self.slots(envs)
        if len(sealed) not in (1, len(slots)):
            raise ValueError(
                f"Give one snapshot, or one for each of the {len(slots)} envs, not {len(sealed)}."
            )
        snapshots = [Snapshot.unsealed(data, self._engine) for data in sealed]
        return slots, snapshots * (len(slots) // len(sealed))

    def sealed(self, envs: Indices, states: Sequence[bytes]) -> list[bytes]:
        progress = (
            self._instructions[envs],
            self._steps[envs].tolist(),
            self._success[envs].tolist(),
        )
        return [
            Snapshot(*fields).sealed(self._engine) for fields in zip(*progress, states, strict=True)
        ]

    def note_reset(self, envs: Indices, result: ResetResult) -> ResetResult:
        self._started.update(envs.tolist())
        self._instructions[envs] = np.array(result.instructions, object)
        self._steps[envs], self._success[envs] = 0, False
        return result

    def note_step(self, envs: Indices, result: StepResult) -> StepResult:
        self._steps[envs] += 1 if result.last is None else result.last
        self._success[envs] = result.success
        return result

    def note_restore(
        self, envs: Indices, snapshots: Sequence[Snapshot], observations: Observations
    ) -> RestoreResult:
        result = RestoreResult(
            observations,
            [snapshot.instruction for snapshot in snapshots],
            np.array([snapshot.steps for snapshot in snapshots], np.int64),
            np.array([snapshot.success for snapshot in snapshots], np.bool_),
        )
        self.note_reset(envs, result)
        self._steps[envs], self._success[envs] = result.steps, result.success
        return result
