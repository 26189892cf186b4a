"""One env's or vector env's share of an engine in this process."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from worldsim.rewards.errors import RewardError
from worldsim.simulator.engine import Engine
from worldsim.simulator.ledger import Ledger
from worldsim_client.backend import Floats, Indices, ResetResult, RestoreResult, Start, StepResult


class Session:
    """A `Backend` whose envs are `count` slots of `engine`."""

    def __init__(self, engine: Engine, count: int) -> None:
        self.spec, self.takes_words = engine.spec, engine.takes_words
        self._engine = engine
        self._slots = engine.open(count)
        self._ledger_while_open: Ledger | None = Ledger(engine, self._slots)

    def reset(self, envs: Indices, starts: Sequence[Start]) -> ResetResult:
        result = self._engine.reset(*self._ledger.checked_reset(envs, starts))
        return self._ledger.note_reset(envs, result)

    def step(self, envs: Indices, actions: Floats) -> StepResult:
        result = self._engine.step(*self._ledger.checked_step(envs, actions))
        return self._ledger.note_step(envs, result)

    def step_many(self, envs: Indices, plan: Floats) -> Sequence[StepResult]:
        _, plan = self._ledger.checked_plan(envs, plan)
        with self._all_or_nothing(envs):
            return [self.step(envs, actions) for actions in plan]

    def say(self, envs: Indices, commands: Sequence[str]) -> Sequence[StepResult]:
        saying, frames = self._ledger.checked_say(envs, commands), []
        with self._all_or_nothing(envs):
            while len(saying.envs):
                frame = self._engine.say(saying.slots, saying.commands)
                frames.append(self._ledger.note_step(saying.envs, frame))
                saying = saying.after(frame)
        return frames

    def snapshot(self, envs: Indices) -> Sequence[bytes]:
        return self._ledger.sealed(envs, self._engine.save(self._ledger.slots(envs, started=True)))

    def restore(self, envs: Indices, sealed: Sequence[bytes]) -> RestoreResult:
        slots, snapshots = self._ledger.checked_restore(envs, sealed)
        observations = self._engine.load(slots, [snapshot.state for snapshot in snapshots])
        return self._ledger.note_restore(envs, snapshots, observations)

    def close(self) -> None:
        if self._ledger_while_open:
            self._ledger_while_open = None
            self._engine.release(self._slots)

    @contextmanager
    def _all_or_nothing(self, envs: Indices) -> Iterator[None]:
        before = self.snapshot(envs) if self._engine.may_refuse else []
        try:
            yield
        except RewardError:
            self.restore(envs, before)
            raise

    @property
    def _ledger(self) -> Ledger:
        if self._ledger_while_open is None:
            raise ValueError("This env was closed. Make a new env.")
        return self._ledger_while_open
