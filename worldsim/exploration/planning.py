"""An explorer that plans in a small world for what that world does not know (Sekar et al. 2020).

What it knows least is a jam at the edge of reach, but that is too chaotic to learn from, and tasks
are seldom set there. So it prefers to move one thing at a time, near where episodes begin.
"""

import math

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
CORRELATIONS = (0.7, 0.99)  # Between one action and the next.
# Noise that no plan chooses. Without it, a world learns to guess the action from the scene.
JITTERS, VIGOUR = (0.6, 0.2), 0.8
# In halves of the picture: a thing that strays by the first is less wanted, and by the second ends
# its episode. One whose starts vary by less than the third has no usual place to stray from.
STRAY, LOST, VARIED = 0.15, 0.15, 0.3
LEAST_MOVE = 0.003


class Planner:
    def explore(self, site: Site) -> None:
        stepper = Stepper(site, ENVS)
        first, still = stepper.sight, torch.zeros(stepper.count, stepper.action_dim)
        drift = _drifts(still, 1, FIRST_STEPS, stepper.discrete)[:, :, 0]
        steps = _played(stepper, drift)
        self._world = world = Ensemble(steps)
        low, high = world.things(world.encode(first)).aminmax(dim=0)
        slack = torch.where(high - low > VARIED, 0, math.inf)
        self._usual = low - slack, high + slack
        jitters = torch.linspace(*JITTERS, stepper.count)[:, None]
        while True:
            if len(steps):
                world.learn(steps, UPDATES)
            stepper.restart(self._strayed(world.things(world.encode(stepper.sight))) > LOST)
            drifts = _drifts(drift[-1], CANDIDATES, HORIZON, stepper.discrete)
            best = self._promise(world.encode(stepper.sight), drifts).argmax(1)
            drift = drifts[:PLAYED, torch.arange(len(best)), best]
            plan = VIGOUR * drift + jitters * torch.randn_like(drift)
            steps = _played(stepper, drift if stepper.discrete else plan.clamp(-1, 1))

    def _promise(self, codes: Tensor, plans: Tensor) -> Tensor:
        """(envs, candidates)."""
        codes = codes.repeat_interleave(CANDIDATES, 0)
        promise, things = torch.zeros(len(codes)), self._world.things(codes)
        for actions in plans:
            codes, doubt = self._world.imagine(codes, actions.flatten(0, 1))
            before, things = things, self._world.things(codes)
            promise += doubt * _lone_move(things - before) * (-self._strayed(things) / STRAY).exp()
        return promise.view(-1, CANDIDATES)

    def _strayed(self, things: Tensor) -> Tensor:
        return functional.pad((things - things.clamp(*self._usual)).abs(), (0, 1)).amax(1)


def _lone_move(shifts: Tensor) -> Tensor:
    """By how much one thing outmoves all the others."""
    moves = functional.pad(shifts, (0, 2)).unflatten(1, (-1, 2)).norm(dim=2)
    return (2 * moves.amax(1) - moves.sum(1)).relu() + LEAST_MOVE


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
