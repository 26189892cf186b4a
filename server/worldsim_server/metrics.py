"""What a server counts, for Prometheus. No label comes from a client."""

from functools import cache

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, ProcessCollector

_SECONDS = (0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 10)
_ENVS = (1, 4, 16, 64, 256, 1024)


class Metrics:
    def __init__(self) -> None:
        self.registry = registry = CollectorRegistry()
        ProcessCollector(registry=registry)
        self.streams = Gauge("worldsim_streams", "Streams now open", registry=registry)
        self.envs = Gauge("worldsim_envs", "Envs now held", ["world"], registry=registry)
        self.steps = Counter("worldsim_steps", "Steps of single envs", ["world"], registry=registry)
        self.errors = Counter("worldsim_errors", "Errors sent", ["code"], registry=registry)
        request_seconds = Histogram(
            "worldsim_request_seconds",
            "From reading a request that succeeds to sending its last response",
            ["kind"],
            registry=registry,
            buckets=_SECONDS,
        )
        self.request_seconds = cache(request_seconds.labels)
        self._batch_envs = Histogram(
            "worldsim_batch_envs", "Envs in one call of a model", registry=registry, buckets=_ENVS
        )
        self._busy = Counter("worldsim_busy_seconds", "Time in those calls", registry=registry)

    def turn(self, envs: int, seconds: float) -> None:
        self._batch_envs.observe(envs)
        self._busy.inc(seconds)
