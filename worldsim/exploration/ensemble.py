"""A small world that is learned while exploring, and knows what it does not know.

Its members disagree where data is lacking. Where the future is merely random, they come to agree
on its mean (Pathak et al. 2019).
"""

from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional

from worldsim.grounding.geometry import NEAR, length
from worldsim.grounding.network import MOTION_GAIN
from worldsim.policy.bonus import Sight, Steps
from worldsim.training.online import Online, Replay

MEMBERS, HIDDEN, BATCH, CAPACITY = 4, 64, 128, 100_000
COMPONENTS, COMPONENT_SPREAD = 24, 0.1
PART_SCALES = torch.tensor([1, 1, 0, 0.2, 0.2])  # A turn matters less than a shift.


class Ensemble(nn.Module):
    """It predicts a code: the scene's parts or, without any, its main lasting components."""

    def __init__(self, first: Steps) -> None:
        super().__init__()
        self._parts = first.after.parts.shape[1]
        if not self._parts:
            self._centre, self._components = _lasting_components(first)
        codes = self.encode(first.after)
        sizes = [self._inputs(codes, first.actions).shape[1], HIDDEN, HIDDEN, codes.shape[1]]
        shapes = list(pairwise(sizes))
        self.weights = nn.ParameterList(torch.randn(MEMBERS, a, b) / a**0.5 for a, b in shapes)
        self.biases = nn.ParameterList(torch.zeros(MEMBERS, 1, b) for _, b in shapes)
        self._learner, self._replay = Online(self, 2e-3), Replay(CAPACITY)

    def encode(self, sight: Sight) -> Tensor:
        if self._parts:
            scene = (sight.parts * PART_SCALES).flatten(1)
        else:
            scene = (sight.pictures.flatten(1) - self._centre) @ self._components
        return torch.cat([scene, NEAR * sight.states], 1)

    def things(self, codes: Tensor) -> Tensor:
        """The places of all parts but the robot."""
        parts = codes[:, : self._parts * len(PART_SCALES)].unflatten(1, (-1, len(PART_SCALES)))
        return parts[:, 1:, :2].flatten(1)

    def _inputs(self, codes: Tensor, actions: Tensor) -> Tensor:
        if self._parts < 2:
            return torch.cat([codes, actions], -1)
        parts = codes[..., : self._parts * len(PART_SCALES)].unflatten(-1, (self._parts, -1))
        ways = (parts[..., 1:, :2] - parts[..., :1, :2]) / NEAR
        # Contact is a matter of what lies near the robot, and on which side.
        nearness = 2 * (-length(ways).square() / 2).exp()
        return torch.cat([codes, actions, (nearness * ways).flatten(-2), nearness[..., 0]], -1)

    def forward(self, inputs: Tensor) -> Tensor:
        """(MEMBERS, n, code): each one's guess at the change."""
        hidden = inputs.expand(MEMBERS, -1, -1)
        for depth, (weight, bias) in enumerate(zip(self.weights, self.biases, strict=True)):
            hidden = torch.baddbmm(bias, functional.relu(hidden) if depth else hidden, weight)
        return hidden

    @torch.no_grad()
    def imagine(self, codes: Tensor, actions: Tensor) -> tuple[Tensor, Tensor]:
        """The next codes, and how far the members disagree about them."""
        changes = self(self._inputs(codes, actions))
        mean = changes.mean(0)
        return codes + mean / MOTION_GAIN, (changes - mean).square().sum(2).mean(0).sqrt()

    def learn(self, steps: Steps, updates: int) -> None:
        before, after = self.encode(steps.before), self.encode(steps.after)
        self._replay.add(self._inputs(before, steps.actions), MOTION_GAIN * (after - before))
        for _ in range(updates):
            inputs, changes = self._replay.sample(MEMBERS, BATCH)
            self._learner.minimise(functional.mse_loss(self(inputs), changes))


def _lasting_components(steps: Steps) -> tuple[Tensor, Tensor]:
    """The pictures' mean, and the directions in which they vary most and for longer than a step."""
    centre = steps.after.pictures.flatten(1).mean(0)
    before, after = (each.pictures.flatten(1) - centre for each in (steps.before, steps.after))
    # A pixel counts by how well one frame foretells it in the next, which static does not.
    lasting = ((before * after).sum(0) / (after.square().sum(0) + 1e-6)).clamp(0, 1).square()
    _, spreads, directions = torch.svd_lowrank(lasting * after, min(COMPONENTS, *after.shape))
    scale = COMPONENT_SPREAD * len(steps) ** 0.5 / spreads[0].clamp(min=1e-6)
    return centre, scale * lasting[:, None] * directions
