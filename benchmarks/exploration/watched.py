"""What an explorer does on the tabletop, read from its true state for scoring."""

import time
from dataclasses import dataclass, field
from typing import Any

import gymnasium
import numpy as np
import torch

from worldsim.cli.envs import TABLETOP, make_env
from worldsim.data.actors import RandomActor, SmoothRandomActor
from worldsim.exploration.curious import Curious
from worldsim.exploration.methods import BONUSES, method
from worldsim.exploration.site import Budget, Explorer, Site
from worldsim.tabletop.shapes import TABLE

FRAMES = 30_000
MOVED = 0.3  # Pixels.
ACTORS = {"random": RandomActor, "smooth": SmoothRandomActor}


@dataclass
class Traces:
    pushers: list[complex] = field(default_factory=list)  # At each step.
    pushes: list[list[complex]] = field(default_factory=list)  # Where the blocks that moved are.
    seconds: float = 0

    def pushing(self, start: int = 0) -> float:
        """The share of steps that move a block."""
        return float(np.mean([bool(moved) for moved in self.pushes[start:]]))

    def roaming(self, start: int = 0) -> float:
        """The share of the table that, covered evenly, has the entropy of the pusher's places."""
        odds = visits(self.pushers[start:], 8).ravel() / len(self.pushers[start:])
        return float(np.exp(-odds @ np.log(odds + 1e-12)) / len(odds))


def visits(places: list[complex], cells: int) -> np.ndarray:
    return np.histogram2d(np.imag(places), np.real(places), cells, [(0, TABLE)] * 2)[0]


class Traced(gymnasium.Wrapper):
    def __init__(self, traces: Traces) -> None:
        super().__init__(make_env(TABLETOP, {"terminate_on_success": False}))
        self._traces = traces

    def step(self, action: Any) -> Any:
        before, outcome, after = self.unwrapped.scene, self.env.step(action), self.unwrapped.scene
        pairs = zip(before.blocks, after.blocks, strict=True)
        self._traces.pushers.append(after.pusher)
        self._traces.pushes.append([now for was, now in pairs if abs(now - was) > MOVED])
        return outcome


@dataclass
class Aimless:
    actor: type[RandomActor]

    def explore(self, site: Site) -> None:
        env = site.limited_env()
        actor = self.actor(env.action_space, site.seed())
        while True:
            env.reset(seed=site.seed())
            actor.reset()
            while not any(env.step(actor.act(None))[2:4]):
                pass


def named(name: str) -> Explorer:
    if name in ACTORS:
        return Aimless(ACTORS[name])
    if name == "thompson":
        return method(name)(lambda env: SmoothRandomActor(env.action_space, 0))
    return Curious(method(name)) if name in BONUSES else method(name)()


def trace(explorer: Explorer, seed: int, wrap: Any = lambda env: env) -> Traces:
    torch.manual_seed(seed)
    torch.set_num_threads(1)
    traces, started = Traces(), time.process_time()
    Site(lambda: wrap(Traced(traces)), Budget(FRAMES), seed).run(explorer)
    traces.seconds = time.process_time() - started
    return traces
