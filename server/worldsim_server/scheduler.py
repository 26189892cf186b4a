"""Decides what the engine does next. It counts envs and never looks at a tensor."""

import threading
from typing import Generic, Protocol, TypeVar

MAX_BATCH_ENVS = 256


class Job(Protocol):
    @property
    def stepped_envs(self) -> int:
        """0 for a job that is not a step."""


JobT = TypeVar("JobT", bound=Job)


class Scheduler(Generic[JobT]):
    """First come, first served, except that later steps join a step whose turn has come.

    It never waits for a batch to fill: steps gather while the engine is busy. Only steps move
    ahead, so a stream's slots are never released before a step that it had queued.
    """

    def __init__(self, max_batch_envs: int = MAX_BATCH_ENVS) -> None:
        self._max_batch_envs = max_batch_envs
        self._waiting: list[JobT] = []
        self._changed = threading.Condition()
        self._closed = False

    def add(self, job: JobT) -> None:
        with self._changed:
            self._waiting.append(job)
            self._changed.notify()

    def close(self) -> None:
        with self._changed:
            self._closed = True
            self._changed.notify()

    def next_batch(self) -> list[JobT]:
        """Waits for one job or several steps. Empty once closed with nothing left to do."""
        with self._changed:
            self._changed.wait_for(lambda: self._waiting or self._closed)
            if not self._waiting:
                return []
            first, *later = self._waiting
            batch, self._waiting = [first], []
            room = self._max_batch_envs - first.stepped_envs if first.stepped_envs else 0
            for job in later:
                if 0 < job.stepped_envs <= room:
                    batch.append(job)
                    room -= job.stepped_envs
                else:
                    self._waiting.append(job)
            return batch
