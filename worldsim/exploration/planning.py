"""An explorer that plans in a small world for what that world does not know (Sekar et al. 2020)."""

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from worldsim.exploration.ensemble import Ensemble
from worldsim.exploration.site import Site
from worldsim.exploration.stepping import Stepper, joined
from worldsim.policy.bonus import Steps

ENVS = 16
CANDIDATES, HORIZON, PLAYED = 48, 8, 3  # Of the best candidate, the first few steps are played.
FIRST_STEPS, UPDATES = 32, 8  # Random steps of each env, and updates after each plan.
VIGOURS = (1.0, 0.75)  # Each env keeps to its own share of the range of actions.
STRAY = 0.4
CORRELATIONS = (0.7, 0.99)  # Between one action and the next.


class Planner:
    def explore(self, site: Site) -> None:
        stepper = Stepper(site, ENVS)
        last = torch.zeros(stepper.count, stepper.action_dim)
        first = stepper.sight
        plan = _drifts(last, 1, FIRST_STEPS, stepper.discrete)[:, :, 0]
        steps = _played(stepper, plan)
        world = Ensemble(steps)
        starts = world.things(world.encode(first))
        # Left to choose, it would always go flat out, since that is the least certain.
        vigour = torch.linspace(*VIGOURS, stepper.count)[:, None, None]
        while True:
            if len(steps):
                world.learn(steps, UPDATES)
            plans = _drifts(plan[-1], CANDIDATES, HORIZON, stepper.discrete)
            drift, plans = plans, plans if stepper.discrete else vigour * plans
            codes = world.encode(stepper.sight).repeat_interleave(CANDIDATES, 0)
            promise = torch.zeros(len(codes))
            for actions in plans:
                codes, doubt = world.imagine(codes, actions.flatten(0, 1))
                promise += doubt * _nearness(world.things(codes), starts)
            best = promise.view(-1, CANDIDATES).argmax(1)
            chosen = slice(PLAYED), np.arange(len(best)), best
            plan, steps = drift[chosen], _played(stepper, plans[chosen])


def _nearness(things: Tensor, starts: Tensor) -> Tensor:
    """How near the things stay to where episodes have them at first.

    Jams at the edge of reach are the hardest to predict, but tasks are seldom set there.
    """
    low, high = starts.aminmax(dim=0)
    strayed = (things - things.clamp(low, high)).abs().sum(1)
    return (-strayed / STRAY).exp()


def _played(stepper: Stepper, plan: Tensor) -> Steps:
    return joined([stepper.step(actions) for actions in plan])


def _drifts(last: Tensor, count: int, steps: int, discrete: bool) -> Tensor:
    """(steps, envs, count, action_dim): smooth random actions. Half go on from the `last`."""
    noise = torch.randn(steps + 1, len(last), count, last.shape[1])
    noise[0, :, : count // 2] = last[:, None].clamp(-0.95, 0.95).atanh()
    kept = torch.empty(len(last), count, 1).uniform_(*CORRELATIONS)
    for step in range(1, steps + 1):
        noise[step] = kept * noise[step - 1] + (1 - kept**2).sqrt() * noise[step]
    if discrete:
        return 2.0 * functional.one_hot(noise[1:].argmax(3), last.shape[1]) - 1
    return noise[1:].tanh()
