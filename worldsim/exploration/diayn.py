"""Skills that a classifier can tell apart, with no task (DIAYN, Eysenbach et al. 2019)."""

import math
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from gymnasium.vector import VectorEnv, VectorWrapper
from torch import Tensor, nn
from torch.nn import functional

from worldsim.exploration.counts import UpperConfidence, picture_cells
from worldsim.exploration.curious import EXPLORING, Learner, practise
from worldsim.exploration.site import Site
from worldsim.grounding.geometry import PartsGrounding
from worldsim.grounding.language import TASK_SPLIT
from worldsim.grounding.watcher import Watcher
from worldsim.policy.bonus import Sight
from worldsim.policy.network import PolicyNetwork
from worldsim.training.online import Online, Replay

SKILLS, ENVS = 8, 32
CAPACITY, BATCH = 20_000, 128
BLUR = 0.5  # Noise on what the classifier learns from, so that skills must differ plainly.
WORTH = 0.1  # Brings a return to about one.
SHARING_UPDATES, GOAL_RADIUS, TURN = 200, 1.0, 0.45
# Until skills touch something no classifier can tell them apart, so a little bonus is added.
SETTINGS = replace(EXPLORING, task_weight=1, bonus_weight=0.2)


def skill_name(skill: int) -> str:
    """The instruction that calls a skill up."""
    return f"skill{skill + 1}"


class Skills(Learner):
    def __init__(self, skills: int = SKILLS) -> None:
        self._skills = skills

    def explore(self, site: Site) -> None:
        policy, settings = self.begin(site), SETTINGS
        if isinstance(policy.grounding, PartsGrounding) and policy.grounding.parts.movable().any():
            _share_out(policy.grounding, self._skills)
            settings = replace(settings, language_pace=0)  # Or two skills drift together.
        envs = Skilled(site.envs(ENVS), policy, self._skills, site.random)
        practise(site, policy, envs, UpperConfidence, settings)


def _share_out(grounding: PartsGrounding, skills: int) -> None:
    """Have each skill begin by looking at one thing, from one side. It still does nothing."""
    things, numbers = grounding.parts.movable().nonzero()[:, 0], torch.arange(skills)
    subjects = things[numbers * len(things) // skills]
    angles = math.tau * (torch.rand(()) + TURN * numbers)
    tokens = grounding.tokenise([skill_name(skill) for skill in range(skills)])
    learner = Online(grounding.language, 3e-3)
    for _ in range(SHARING_UPDATES):
        likely, _, anchors, goals, _ = grounding.read(tokens).split(TASK_SPLIT, 1)
        misses = goals - GOAL_RADIUS * torch.stack([angles.cos(), angles.sin()], 1)
        loss = misses.square().mean() + anchors.square().mean()
        learner.minimise(loss + functional.nll_loss((likely + 1e-9).log(), subjects))


class Skilled(VectorWrapper):
    """Each episode is told a skill, and paid as far as what it has changed gives that away."""

    def __init__(
        self,
        env: VectorEnv[Any, Any, Any],
        policy: PolicyNetwork,
        skills: int,
        random: np.random.Generator,
    ) -> None:
        super().__init__(env)
        self._grounding, self._count, self._random = policy.grounding, skills, random
        self._watcher, self._replay = Watcher(policy.grounding, policy.view), Replay(CAPACITY)

    def reset(
        self, *, seed: Any = None, options: dict[str, Any] | None = None
    ) -> tuple[Any, dict[str, Any]]:
        observations, infos = self.env.reset(seed=seed, options=options)
        self._ended = np.zeros(self.num_envs, np.bool_)
        self._skills = self._random.integers(self._count, size=self.num_envs)
        self._starts = self._scene(observations)
        # A deeper one learns the latest episodes by heart, and is wrong about each new one.
        self._classifier = nn.Linear(self._starts.shape[1], self._count, bias=False)
        nn.init.zeros_(self._classifier.weight)
        self._learner = Online(self._classifier, 3e-3)
        return self._told(observations), infos

    def step(self, actions: Any) -> tuple[Any, Any, Any, Any, dict[str, Any]]:
        observations, _, terminated, truncated, infos = self.env.step(actions)
        restarted, self._ended = self._ended, terminated | truncated
        self._skills[restarted] = self._random.integers(self._count, size=restarted.sum())
        scene, skills = self._scene(observations), torch.tensor(self._skills)
        self._starts = scene.where(torch.from_numpy(restarted)[:, None], self._starts)
        changes = 4 * (scene - self._starts)
        self._replay.add(changes, skills)
        with torch.enable_grad():
            seen, named = self._replay.sample(BATCH)
            seen = seen + BLUR * torch.randn_like(seen)
            self._learner.minimise(functional.cross_entropy(self._classifier(seen), named))
        with torch.no_grad():
            surprise = functional.cross_entropy(self._classifier(changes), skills, reduction="none")
        # If a wrong guess cost anything, the safest skill would be to touch nothing.
        rewards = WORTH * (math.log(self._count) - surprise).relu().numpy() * ~restarted
        return self._told(observations), rewards, terminated, truncated, infos

    def _scene(self, observations: Any) -> Tensor:
        """Where the things are. With the robot in it, skills would only pose."""
        percepts = self._watcher.see(observations, self._ended)
        sight = Sight.of(self._grounding, self._watcher.canvases, percepts)
        if parts := sight.parts.shape[1]:
            return sight.parts[:, int(parts > 1) :, :2].flatten(1)
        return picture_cells(sight.pictures) / 8

    def _told(self, observations: Any) -> dict[str, Any]:
        parts = observations if isinstance(observations, Mapping) else {"pixels": observations}
        return {**parts, "instruction": [skill_name(skill) for skill in self._skills.tolist()]}
