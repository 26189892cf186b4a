"""Auditing a world: everything that is measured, and its form as JSON."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import torch

from worldsim.audit.episodes import Episodes, Example, Failure
from worldsim.audit.fidelity import Fidelity, measure_fidelity, unseen_tracks
from worldsim.audit.fitness import Fitness, fitness
from worldsim.audit.flagged import pair_recordings
from worldsim.audit.pairing import Imagination
from worldsim.audit.replayer import Replayer
from worldsim.audit.transfer import RANDOM, RECORDINGS, Transfer, Trial, try_policies
from worldsim.audit.uncertainty import Detection, measure_detection
from worldsim.audit.verdict import beats_copying, follows_actions, verdict
from worldsim.data.corpus import load_corpus
from worldsim.data.formats import open_dataset
from worldsim.model.transitions import Recordings
from worldsim.simulator.simulator import Simulator


@dataclass(frozen=True)
class Findings:
    fidelity: Fidelity
    detection: Detection
    transfer: Transfer
    examples: Sequence[Example]
    worst: Sequence[Failure]
    has_reward: bool
    fps: float

    @property
    def fitness(self) -> Fitness:
        return fitness(self.transfer, self.has_reward, follows_actions(self.fidelity.scores))

    @property
    def verdict(self) -> str:
        return f"{verdict(self.fidelity)}\n{self.fitness.text}"

    def to_json(self) -> dict[str, Any]:
        fidelity = self.fidelity
        return {
            "episodes": fidelity.episodes,
            "verdict": self.verdict,
            "follows_actions": follows_actions(fidelity.scores),
            "beats_copying": beats_copying(fidelity.scores),
            **self.fitness.to_json(),
            **self.transfer.to_json(),
            "uncertainty": asdict(self.detection),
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


def audit(
    simulator: Simulator,
    data: Path,
    seed: int,
    episodes: int,
    truth: Trial | Path | None = None,
) -> Findings:
    """Compare a world with the episodes of `data` it never saw.

    `truth` is a trial of policies on the true env, or recordings of random actions there.
    """
    world, sampling = simulator.world, simulator.sampling
    corpus = load_corpus([data], world.view)
    if np.isnan(corpus.actions).all():
        raise ValueError(f"{data} has no actions to replay. Audit on recordings that have.")
    corpus = replace(corpus, tracks=unseen_tracks(world, corpus))

    # First, since a wrong env or policy should be refused soon.
    imagination, transfer = Imagination.of(simulator), Transfer({})
    if imagination:
        if isinstance(truth, Trial):
            transfer = try_policies(imagination, truth, seed)
        recorded = {RECORDINGS: corpus}
        if isinstance(truth, Path):
            recorded[RANDOM] = load_corpus([truth], world.view)
        pairs = {k: pair_recordings(imagination, c, episodes, seed) for k, c in recorded.items()}
        transfer = replace(transfer, replays={name: run for name, run in pairs.items() if run})

    recordings = Recordings(corpus, torch.device("cpu"))
    replayer = Replayer(world.sampler, recordings, simulator.runner, seed)
    fidelity = measure_fidelity(replayer, corpus, sampling)
    shown = Episodes(replayer, corpus, open_dataset(data, warn=False))
    return Findings(
        fidelity,
        measure_detection(replayer, corpus, sampling),
        transfer,
        shown.examples(sampling, imagination),
        shown.worst(fidelity.headline),
        imagination is not None,
        world.view.fps,
    )
