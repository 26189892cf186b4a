"""What a piece of work costs."""

import threading
import time
from collections.abc import Callable
from contextlib import suppress
from typing import NamedTuple

import psutil

POLL_SECONDS = 0.1


class Cost(NamedTuple):
    seconds: float
    megabytes: float

    def __str__(self) -> str:
        took = f"{self.seconds:.1f} s" if self.seconds >= 1 else f"{1000 * self.seconds:,.1f} ms"
        return f"{took}, {self.megabytes:,.0f} MB"


def cost(work: Callable[[], object], repeats: int = 1, here: bool = True) -> Cost:
    """The mean time, and the peak memory of all child processes and, with `here`, of this one."""
    done, peak = threading.Event(), 0

    def look() -> None:
        nonlocal peak
        processes = psutil.Process().children(recursive=True) + [psutil.Process()] * here
        peak = max(peak, sum(map(_private_bytes, processes)))

    def watch() -> None:
        while not done.wait(POLL_SECONDS):
            look()

    threading.Thread(target=watch, daemon=True).start()
    started = time.perf_counter()
    try:
        for _ in range(repeats):
            work()
    finally:
        done.set()
    seconds = (time.perf_counter() - started) / repeats
    look()
    return Cost(seconds, peak / 1e6)


def _private_bytes(process: psutil.Process) -> int:
    """Without mapped files, such as libraries and the cache, which the system can drop."""
    with suppress(psutil.NoSuchProcess):
        memory = process.memory_info()
        return int(memory.rss - getattr(memory, "shared", 0))
    return 0
