"""Behaviour cloning from the episodes that succeeded."""

import time

import numpy as np
import torch
from torch.nn import functional

from worldsim.data.corpus import Corpus
from worldsim.grounding.lessons import Lessons, learn_to_see
from worldsim.policy.network import PolicyNetwork
from worldsim.training.loop import Checkpoint, Losses, Plan, Progress, fit

BATCH = 256
PASSES = 135  # Over the frames. With many more, a few episodes are learned by heart.
UPDATES = (500, 4000)  # At least, and at most.
RATE, WEIGHT_DECAY = 2.5e-3, 0.1
HINDSIGHT = 0.1


def clone(
    network: PolicyNetwork,
    corpus: Corpus,
    deadline: float,
    updates: int | None = None,
    checkpoint: Checkpoint | None = None,
) -> Progress:
    """Train `network` in place, until `deadline` on the monotonic clock at the latest."""
    actions = torch.from_numpy(corpus.actions)
    tracks = [t for t in corpus.tracks if t.goal_row is not None and t.goal_row > t.rows.start]
    tracks = [t for t in tracks if actions[t.rows.start].isfinite().sum() > 0]
    if not tracks:
        raise ValueError("No episode here has actions and succeeded. Record some demonstrations.")
    if not network.history:
        learn_to_see(network.grounding, corpus, (deadline - time.monotonic()) / 3)
    usual = int(np.quantile([t.goal_row - t.rows.start for t in tracks if t.goal_row], 0.9))
    episodes = len({track.fingerprint for track in tracks})
    network.history.append({"stage": "bc", "episodes": episodes, "usual_steps": usual})
    lessons = Lessons(network.grounding, corpus, tracks)
    targets = network.scale(actions[lessons.rows])
    acted = (lessons.steps_left > 0).nonzero()[:, 0]

    def objective() -> Losses:
        picks = acted[torch.randint(len(acted), (BATCH,))]
        situation = network.grounding(lessons.percepts(picks))
        means = network.mean(situation)
        # Exploration in RL starts as wide as the demonstrations are unpredictable.
        spread = (means.detach() - targets[picks]).square().mean(0).sqrt().clamp(0.02, 0.5)
        network.log_spread.data.lerp_(spread.log(), 0.05)
        return {
            "action": functional.smooth_l1_loss(means, targets[picks], beta=0.1),
            "hindsight": HINDSIGHT * lessons.hindsight_loss(situation, picks),
        }

    updates = updates or int(np.clip(PASSES * len(acted) // BATCH, *UPDATES))
    plan = Plan("Cloning", deadline - time.monotonic(), updates, RATE, WEIGHT_DECAY)
    return fit(network, [objective], plan, checkpoint)
