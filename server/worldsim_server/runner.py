"""Calls the engines on a thread of their own, so that no client waits on the loop for a model."""

import asyncio
import queue
import threading
import time
from collections import deque
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field
from typing import Any

from worldsim.rewards.errors import RewardError
from worldsim_server.metrics import Metrics
from worldsim_server.rows import join, take
from worldsim_server.scheduler import Job, Scheduler, Turn

QUICK_SECONDS = 0.01
ALONE_AFTER_JOBS = 8  # In a row from one client.

_Outcomes = list[tuple[asyncio.Future[Any], Any]]  # A result or an exception for each future.


@dataclass(eq=False, kw_only=True)
class _Job(Job):
    work: Callable[..., Any]
    arguments: Sequence[Any]
    refusable: bool
    future: asyncio.Future[Any]
    results: list[Any] = field(default_factory=list)


class Runner:
    """Made and used on the event loop."""

    def __init__(self, metrics: Metrics) -> None:
        self._metrics = metrics
        self._loop = asyncio.get_running_loop()
        self._scheduler = Scheduler()
        self._lock = threading.Lock()  # For the scheduler.
        self._callers: deque[object] = deque(maxlen=ALONE_AFTER_JOBS)
        self._jobs = 0  # Queued or running.
        self._engines_free = threading.Lock()
        self._quick_rows: dict[Hashable, int] = {}  # By work: its last call's, if that was quick.
        self._calls: deque[tuple[asyncio.Future[Any], Callable[[], Any] | None]] = deque()
        self._news: queue.SimpleQueue[None] = queue.SimpleQueue()
        threading.Thread(target=self._work, name="worldsim-engine", daemon=True).start()

    def call[T](self, function: Callable[[], T] | None) -> asyncio.Future[T]:
        """Runs ahead of all batches, in order, and even if its future is cancelled."""
        future = self._loop.create_future()
        self._calls.append((future, function))
        self._news.put(None)
        return future

    async def batch[T](
        self, client_envs: int, work: Callable[..., T], *arguments: Any, refusable: bool = False
    ) -> T:
        """`work(*arguments)`, whose rows may be spread over turns and share them with others'.

        If `refusable`, a call of `work` that raises a `ValueError` has changed nothing. Once this
        is cancelled, no further turn takes its rows.
        """
        rows, caller = len(arguments[0]), asyncio.current_task()
        self._callers.append(caller)
        alone = not self._jobs and self._callers.count(caller) == ALONE_AFTER_JOBS
        # With nobody else to hold up, a quick call is spared two changes of thread.
        quick = alone and rows <= self._quick_rows.get(work, 0)
        if quick and self._engines_free.acquire(blocking=False):
            started = time.perf_counter()
            result = _attempt(work, *arguments)
            self._engines_free.release()
            self._note(work, rows, time.perf_counter() - started)
            if isinstance(result, Exception):
                raise _as_told(result, refusable)
            return result
        job = _Job(
            work=work,
            rows=rows,
            client_envs=client_envs,
            arguments=arguments,
            refusable=refusable,
            future=self._loop.create_future(),
        )
        with self._lock:
            self._scheduler.add(job, time.monotonic())
        self._news.put(None)
        self._jobs += 1
        try:
            return await job.future
        except asyncio.CancelledError:
            self._drop(job)
            raise
        finally:
            self._jobs -= 1

    async def close(self) -> None:
        """Finishes the queued calls, after which the engines are the caller's again."""
        await self.call(None)

    def _drop(self, job: Job) -> None:
        with self._lock:
            self._scheduler.remove(job)

    def _work(self) -> None:
        while True:
            if self._calls:
                future, function = self._calls.popleft()
                with self._engines_free:
                    outcomes = [(future, function and _attempt(function))]
                self._loop.call_soon_threadsafe(_settle, outcomes)
                if function is None:
                    return
                continue
            while not self._news.empty():
                self._news.get()
            with self._lock:
                turn = self._scheduler.next_turn(time.monotonic())
            if turn:
                self._take_turn(turn)
            elif not self._calls:
                self._news.get()

    def _take_turn(self, turn: Turn) -> None:
        started = time.perf_counter()
        with self._engines_free:
            results = _results(turn.shares)
        seconds = time.perf_counter() - started
        outcomes: _Outcomes = []
        for (job, rows), result in zip(turn.shares, results, strict=True):
            assert isinstance(job, _Job)
            if isinstance(result, Exception):
                self._drop(job)
                outcomes.append((job.future, _as_told(result, job.refusable and rows.start == 0)))
                continue
            job.results.append(result)
            if rows.stop == job.rows:
                outcomes.append((job.future, _attempt(join, job.results)))
        with self._lock:
            self._scheduler.took(turn, seconds)
        self._note(turn.work, turn.rows, seconds)
        if outcomes:  # One wake-up of the loop for the whole turn.
            self._loop.call_soon_threadsafe(_settle, outcomes)

    def _note(self, work: Hashable, rows: int, seconds: float) -> None:
        self._quick_rows[work] = rows if seconds < QUICK_SECONDS else 0
        self._metrics.turn(rows, seconds)


def _attempt(function: Callable[..., Any], *arguments: Any) -> Any:
    try:
        return function(*arguments)
    except Exception as error:
        return error


def _results(shares: Sequence[tuple[Any, slice]]) -> list[Any]:
    """For each share, its rows of one call's result, or that call's exception."""
    columns = zip(*([part[rows] for part in job.arguments] for job, rows in shares), strict=True)
    result = _attempt(shares[0][0].work, *map(join, columns))
    if len(shares) == 1:
        return [result]
    if isinstance(result, ValueError if shares[0][0].refusable else RewardError):
        return [_results([share])[0] for share in shares]  # So that only the culprit is refused.
    if isinstance(result, Exception):
        return [result] * len(shares)
    results, first = [], 0
    for _, rows in shares:
        last = first + rows.stop - rows.start
        results.append(take(result, slice(first, last)))
        first = last
    return results


def _as_told(error: Exception, changed_nothing: bool) -> Exception:
    """A `ValueError` is a refusal, which promises that no episode has changed.

    The turns before a `RewardError` are taken back by whoever asked for them.
    """
    if changed_nothing or isinstance(error, RewardError) or not isinstance(error, ValueError):
        return error
    failure = RuntimeError("The engine failed in the middle of a request.")
    failure.__cause__ = error
    return failure


def _settle(outcomes: _Outcomes) -> None:
    for future, outcome in outcomes:
        if future.done():
            continue
        if isinstance(outcome, Exception):
            future.set_exception(outcome)
        else:
            future.set_result(outcome)
