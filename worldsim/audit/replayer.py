"""A world set to replay recordings."""

from dataclasses import dataclass

import torch
from torch import Tensor

from worldsim.model.context import Context
from worldsim.model.replay import predictions
from worldsim.model.runners import Runner
from worldsim.model.sampler import Sampling, WorldSampler
from worldsim.model.transitions import Recordings
from worldsim_client.backend import Floats, Pixels


@dataclass(frozen=True)
class Moments:
    canvases: Pixels
    states: Floats


@dataclass(frozen=True)
class Replayer:
    sampler: WorldSampler
    data: Recordings
    runner: Runner
    seed: int

    def recorded(self, rows: Tensor) -> Moments:
        return Moments(self.data.frames[rows].numpy(), self.data.states[rows].numpy())

    def past(self, rows: Tensor) -> Context:
        return self.sampler.encode(self.data.context(rows))

    def imagined(self, past: Context, rows: Tensor, steps: range, sampling: Sampling) -> Moments:
        """These steps after `past`, one batch after another, under the actions from `rows` on.

        No other step is decoded, since a VAE is slow.
        """
        actions = (self.data.actions[rows + step] for step in range(steps[-1]))
        run = predictions(self.sampler, past, actions, sampling, self.seed, self.runner)
        kept = [prediction for step, prediction in enumerate(run, 1) if step in steps]
        frames, states = torch.cat([p.frames for p in kept]), torch.cat([p.states for p in kept])
        canvases = self.sampler.decode(frames, self.data.canvas)
        return Moments(canvases.cpu().numpy(), states.cpu().numpy())

    def next_step(self, rows: Tensor, sampling: Sampling) -> tuple[Pixels, Floats]:
        """The canvases one step after `rows`, and the world's uncertainty about each."""
        actions = [self.data.actions[rows]]
        (step,) = predictions(
            self.sampler, self.past(rows), actions, sampling, self.seed, self.runner
        )
        canvases = self.sampler.decode(step.frames, self.data.canvas)
        return canvases.cpu().numpy(), step.uncertainty.cpu().numpy()
