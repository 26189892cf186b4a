"""The one thread that calls the engine, so that the event loop never waits for the model."""

import asyncio
import threading
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np

from worldsim.rewards.errors import RewardError
from worldsim.simulator.engine import Engine
from worldsim_client.backend import Floats, Indices, Observations, StepResult
from worldsim_server.scheduler import Scheduler

T = TypeVar("T")


@dataclass
class _Call:
    future: asyncio.Future[Any]
    function: Callable[[], Any]
    stepped_envs: int = 0


@dataclass
class _Step:
    future: asyncio.Future[StepResult]
    slots: Indices
    actions: Floats

    @property
    def stepped_envs(self) -> int:
        return len(self.slots)


class Runner:
    """Made and used on the event loop. A job still runs if its future is cancelled."""

    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        self._loop = asyncio.get_running_loop()
        self._scheduler: Scheduler[_Call | _Step] = Scheduler()
        self._finished: asyncio.Future[None] = self._loop.create_future()
        threading.Thread(target=self._work, name="worldsim-engine", daemon=True).start()

    def call(self, function: Callable[[], T]) -> asyncio.Future[T]:
        job = _Call(self._loop.create_future(), function)
        self._scheduler.add(job)
        return job.future

    def step(self, slots: Indices, actions: Floats) -> asyncio.Future[StepResult]:
        job = _Step(self._loop.create_future(), slots, actions)
        self._scheduler.add(job)
        return job.future

    async def close(self) -> None:
        """Finishes the queued jobs, after which the engine is the caller's again."""
        self._scheduler.close()
        await self._finished

    def _work(self) -> None:
        while batch := self._scheduler.next_batch():
            try:
                outcomes = self._run(batch)
            except Exception as error:
                outcomes = [error] * len(batch)
            # One wake-up of the loop for the whole batch.
            self._loop.call_soon_threadsafe(_settle, batch, outcomes)
        self._loop.call_soon_threadsafe(self._finished.set_result, None)

    def _run(self, batch: Sequence[_Call | _Step]) -> list[Any]:
        if isinstance(batch[0], _Call):
            return [batch[0].function()]
        steps = [job for job in batch if isinstance(job, _Step)]
        try:
            result = self._engine.step(
                np.concatenate([step.slots for step in steps]),
                np.concatenate([step.actions for step in steps]),
            )
        except RewardError as error:
            # The step was taken back, so each client tries alone and only the culprit is refused.
            return [error] if len(steps) == 1 else [self._run([step])[0] for step in steps]
        except ValueError as error:
            # The input was checked, and a refusal would promise that no episode had changed.
            raise RuntimeError("The engine failed in the middle of a step.") from error
        shares, first = [], 0
        for step in steps:
            shares.append(_rows(result, slice(first, first + step.stepped_envs)))
            first += step.stepped_envs
        return shares


def _rows(result: StepResult, rows: slice) -> StepResult:
    pixels, agent_pos = result.observations.pixels, result.observations.agent_pos
    observations = Observations(
        {name: frames[rows] for name, frames in pixels.items()},
        None if agent_pos is None else agent_pos[rows],
    )
    return StepResult(
        observations, result.reward[rows], result.success[rows], result.uncertainty[rows]
    )


def _settle(batch: Sequence[_Call | _Step], outcomes: Sequence[Any]) -> None:
    for job, outcome in zip(batch, outcomes, strict=True):
        if job.future.cancelled():
            continue
        if isinstance(outcome, Exception):
            job.future.set_exception(outcome)
        else:
            job.future.set_result(outcome)
