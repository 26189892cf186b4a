"""Exploring the tabletop beside a television that shows static."""

from argparse import Namespace
from functools import partial
from typing import Any

import gymnasium
import numpy as np
import torch
from torch import Tensor, nn

from benchmarks.exploration.watched import FRAMES, Traces, named, trace
from benchmarks.table import Table
from worldsim.exploration.curious import Curious
from worldsim.exploration.features import batches
from worldsim.policy.bonus import Bonus, Steps
from worldsim.tabletop.shapes import TABLE
from worldsim.training.online import Online

PATCH, SWITCH = 16, TABLE / 4


class Television(gymnasium.ObservationWrapper):
    """Unless it is `always` on, it is on while the pusher is in the left quarter."""

    def __init__(self, env: gymnasium.Env, always: bool) -> None:
        super().__init__(env)
        self._always = always

    def observation(self, observation: Any) -> Any:
        if self._always or self.unwrapped.scene.pusher.real < SWITCH:
            static = self.np_random.integers(256, size=(PATCH, PATCH, 3))
            observation["pixels"][:PATCH, -PATCH:] = static
        return observation


class PixelError(Bonus):
    """The control: how badly a network predicts the next picture."""

    def __init__(self, first: Steps) -> None:
        inputs = 3 + first.actions.shape[1]
        self._network = nn.Sequential(
            nn.Conv2d(inputs, 8, 5, padding=2), nn.ReLU(), nn.Conv2d(8, 3, 1)
        )
        self._learner = Online(self._network, 3e-3)

    def __call__(self, steps: Steps) -> Tensor:
        errors = torch.empty(len(steps))
        for picks in batches(len(steps), 64):
            before = steps.before.pictures[picks]
            actions = steps.actions[picks, :, None, None].expand(-1, -1, *before.shape[2:])
            guess = before + self._network(torch.cat([before, actions], 1))
            misses = (guess - steps.after.pictures[picks]).square().mean((1, 2, 3))
            self._learner.minimise(misses.mean())
            errors[picks] = misses.detach()
        return errors


def table(args: Namespace) -> Table:
    rows = []
    for name in args.methods or ("pixels", "icm", "uncertainty"):
        row = [name]
        for always in (True, False):
            wrap, late = partial(Television, always=always), FRAMES // 2
            runs = [
                trace(Curious(PixelError) if name == "pixels" else named(name), seed, wrap)
                for seed in args.seeds
            ]
            for measure in (Traces.pushing, Traces.roaming):
                row.append(", ".join(f"{measure(run, late):.0%}" for run in runs))
        watching = [np.mean(np.real(run.pushers[late:]) < SWITCH) for run in runs]
        rows.append([*row, ", ".join(f"{share:.0%}" for share in watching)])
    header = ["Bonus", "Always on: pushing", "roaming", "Switched: pushing", "roaming", "watching"]
    return Table(f"Shares of the later half of {FRAMES:,} frames, by seed", header, rows)
