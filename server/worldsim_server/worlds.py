"""A server's worlds, and the count of envs that clients hold in them."""

import reprlib
from collections.abc import Mapping
from dataclasses import dataclass

from worldsim.simulator.engine import Engine
from worldsim_client.backend import Indices
from worldsim_server.limits import Limits
from worldsim_server.metrics import Metrics
from worldsim_server.runner import Runner


@dataclass
class Lease:
    """One stream's envs."""

    world: str
    engine: Engine
    count: int
    slots: Indices | None = None  # Set on the engine's thread.


class Worlds:
    """Made and used on the event loop."""

    def __init__(self, engines: Mapping[str, Engine], limits: Limits, metrics: Metrics) -> None:
        self.limits, self.metrics, self.runner = limits, metrics, Runner(metrics)
        self._engines, self._held = engines, 0

    def reserve(self, name: str, count: int) -> Lease:
        """Counts `count` envs as held until `release`."""
        name = name or next(iter(self._engines))
        if name not in self._engines:
            raise ValueError(
                f"This server has no world {reprlib.repr(name)}. "
                f"Choose from {', '.join(self._engines)}."
            )
        limit, total = self.limits.envs_of(self._engines[name].spec), self.limits.total_envs
        if not 1 <= count <= limit:
            raise ValueError(
                f"A stream holds from 1 to {limit} envs of this world, not {count}. "
                "For more, make several vector envs."
            )
        if self._held + count > total:
            raise ValueError(
                f"The server has {total - self._held} of its {total} envs free, not {count}. "
                "Ask for fewer, try later, or serve with a larger --max-envs."
            )
        self._count(name, count)
        return Lease(name, self._engines[name], count)

    # The two calls run in order, so a client that leaves while its slots are opened frees them.
    async def open(self, lease: Lease) -> Indices:
        def open_slots() -> Indices:
            lease.slots = lease.engine.open(lease.count)
            return lease.slots

        return await self.runner.call(open_slots)

    def release(self, lease: Lease) -> None:
        def release_slots() -> None:
            if lease.slots is not None:
                lease.engine.release(lease.slots)

        self.runner.call(release_slots)
        self._count(lease.world, -lease.count)

    def _count(self, world: str, change: int) -> None:
        self._held += change
        self.metrics.envs.labels(world).inc(change)
