"""Auditing a world: everything that is measured, and its form as JSON."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import torch

from worldsim.audit.episodes import Episodes, Example, Failure
from worldsim.audit.fidelity import Fidelity, measure_fidelity, unseen_tracks
from worldsim.audit.replayer import Replayer
from worldsim.audit.verdict import beats_copying, follows_actions, verdict
from worldsim.data.corpus import load_corpus
from worldsim.data.formats import open_dataset
from worldsim.model.transitions import Recordings
from worldsim.model.world import REWARD_FOLDER
from worldsim.rewards.loading import load_reward
from worldsim.simulator.simulator import Simulator


@dataclass(frozen=True)
class Findings:
    fidelity: Fidelity
    examples: Sequence[Example]
    worst: Sequence[Failure]
    has_reward: bool
    fps: float

    def to_json(self) -> dict[str, Any]:
        fidelity = self.fidelity
        return {
            "episodes": fidelity.episodes,
            "verdict": verdict(fidelity),
            "follows_actions": follows_actions(fidelity.scores),
            "beats_copying": beats_copying(fidelity.scores),
            **fidelity.scores,
            "cameras": fidelity.cameras,
            "worst_episodes": [
                {"episode": failure.name, "psnr": failure.psnr, "psnr_copy": failure.psnr_copy}
                for failure in self.worst
            ],
            "rewards": [
                {"episode": example.name, **{p.label: p.rewards for p in example.clip.panels}}
                for example in self.examples
                if self.has_reward
            ],
        }


def audit(simulator: Simulator, folder: Path, data: Path, seed: int) -> Findings:
    """Compare the world that was loaded from `folder` with the episodes of `data` it never saw."""
    world, cpu = simulator.world, torch.device("cpu")
    corpus = load_corpus([data], world.view)
    if np.isnan(corpus.actions).all():
        raise ValueError(f"{data} has no actions to replay. Audit on recordings that have.")
    corpus = replace(corpus, tracks=unseen_tracks(world, corpus))
    reward = None
    if (folder / REWARD_FOLDER).exists():
        reward = load_reward(folder / REWARD_FOLDER, world.view)
        reward.serve_on(cpu)

    replayer = Replayer(world.sampler, Recordings(corpus, cpu), simulator.runner, seed)
    fidelity = measure_fidelity(replayer, corpus, simulator.sampling)
    episodes = Episodes(replayer, corpus, open_dataset(data, warn=False))
    examples = episodes.examples(simulator.sampling, reward)
    worst = episodes.worst(fidelity.headline)
    return Findings(fidelity, examples, worst, reward is not None, world.view.fps)
