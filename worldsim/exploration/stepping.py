"""A site's envs as a bonus sees them, for explorers that choose their own actions."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from worldsim.exploration.curious import fresh_policy
from worldsim.exploration.site import Site
from worldsim.grounding.watcher import Watcher
from worldsim.policy.bonus import Sight, Steps
from worldsim.policy.policy import as_taken


class Stepper:
    def __init__(self, site: Site, count: int) -> None:
        self._network, self._envs = fresh_policy(site), site.envs(count)
        self.count, self.action_dim = self._envs.num_envs, len(self._network.view.action_low)
        self.discrete = self._network.categorical
        self._watcher = Watcher(self._network.grounding, self._network.view)
        self._ended = np.zeros(self.count, np.bool_)
        seeds: Any = [site.seed() for _ in range(self.count)]
        self.sight = self._look(self._envs.reset(seed=seeds)[0])

    def step(self, actions: Tensor) -> Steps:
        """Takes scaled actions, and gives the steps of those envs that did not restart instead."""
        taken = as_taken(self._network.command(actions), self._envs.single_action_space)
        observations, _, terminated, truncated, _ = self._envs.step(taken)
        real, self._ended = torch.from_numpy(~self._ended), terminated | truncated
        before, self.sight = self.sight, self._look(observations)
        return Steps(before[real], actions[real], self.sight[real])

    def restart(self, wanted: Tensor) -> None:
        """Those envs whose episodes have ended do so by themselves."""
        if (mask := wanted.numpy() & ~self._ended).any():
            self.sight = self._look(self._envs.reset(options={"reset_mask": mask})[0])

    def _look(self, observations: Any) -> Sight:
        percepts = self._watcher.see(observations, self._ended)
        return Sight.of(self._network.grounding, self._watcher.canvases, percepts)


def joined(batches: Sequence[Steps]) -> Steps:
    return Steps(
        Sight.joined([each.before for each in batches]),
        torch.cat([each.actions for each in batches]),
        Sight.joined([each.after for each in batches]),
    )
