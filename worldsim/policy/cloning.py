"""Behaviour cloning from the episodes that succeeded."""

import time

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from worldsim.data.corpus import Corpus
from worldsim.grounding.lessons import learn_to_see
from worldsim.policy.network import PolicyNetwork
from worldsim.training.loop import Checkpoint, Losses, Plan, Progress, fit

# The more that is learned of a frame, the more it costs.
BATCH = {"parts": 256, "poses": 256, "lora": 16}
OTHER_BATCH = 64
PASSES = 135  # Over the frames. With many more, a few episodes are learned by heart.
UPDATES = (500, 4000)  # At least, and at most.
RATE, WEIGHT_DECAY = 2.5e-3, 0.1
HINDSIGHT, CHOICE = 0.1, 0.1
LOSERS = 0.5  # Every mode learns a little from all, or the first to be nearest would stay so.


def clone(
    network: PolicyNetwork,
    corpus: Corpus,
    deadline: float,
    updates: int | None = None,
    checkpoint: Checkpoint | None = None,
) -> Progress:
    """Train `network` in place, until `deadline` on the monotonic clock at the latest."""
    network.check_trainable()
    actions = torch.from_numpy(corpus.actions)
    tracks = [t for t in corpus.tracks if t.goal_row is not None and t.goal_row > t.rows.start]
    tracks = [t for t in tracks if actions[t.rows.start].isfinite().sum() > 0]
    if not tracks:
        raise ValueError("No episode here has actions and succeeded. Record some demonstrations.")
    fresh = not network.history
    if fresh:
        learn_to_see(network.grounding, corpus, (deadline - time.monotonic()) / 3)
    usual = int(np.quantile([t.goal_row - t.rows.start for t in tracks if t.goal_row], 0.9))
    episodes = len({track.fingerprint for track in tracks})
    network.history.append({"stage": "bc", "episodes": episodes, "usual_steps": usual})
    lessons = network.lessons(corpus, tracks, deadline)
    recorded = actions[lessons.rows]
    network.widen(recorded[lessons.steps_left > 0])
    network.history[-1]["one_hot"] = _one_hot(recorded[lessons.steps_left > 0])
    targets = network.scale(_chunks(recorded, lessons.steps_left, network))
    batch = BATCH.get(network.senses.vision, OTHER_BATCH)
    acted = (lessons.steps_left > 0).nonzero()[:, 0]
    if fresh and network.senses.vision != "parts":
        network.follow_state(lessons.states[acted], targets[acted, 0])

    def objective() -> Losses:
        picks = acted[torch.randint(len(acted), (batch,))]
        situation = network.grounding(lessons.percepts(picks))
        (chunks, logits), wanted = network(situation), targets[picks]
        means = chunks[:, 0]
        losses: Losses = {}
        if network.modes > 1:
            means, losses = _nearest(chunks, logits, wanted)
        # Exploration in RL starts as wide as the demonstrations are unpredictable.
        spread = (means.detach() - wanted).flatten(0, 1).square().mean(0).sqrt().clamp(0.02, 0.5)
        network.log_spread.data.lerp_(spread.log(), 0.05)
        misses = functional.smooth_l1_loss(means, wanted, beta=0.1, reduction="none").mean((1, 2))
        return {
            "action": (lessons.relevance(situation, picks) * misses).mean(),
            "hindsight": HINDSIGHT * lessons.hindsight_loss(situation, picks),
            **losses,
        }

    updates = updates or int(np.clip(PASSES * len(acted) // batch, *UPDATES))
    rate = RATE * network.grounding.pace
    plan = Plan("Cloning", deadline - time.monotonic(), updates, rate, WEIGHT_DECAY)
    return fit(network, [objective], plan, checkpoint)


def _one_hot(actions: Tensor) -> bool:
    binary = ((actions == 0) | (actions == 1)).all()
    return bool(actions.shape[1] > 1 and binary and (actions.sum(1) == 1).all())


def _chunks(actions: Tensor, steps_left: Tensor, network: PolicyNetwork) -> Tensor:
    """The actions from each frame on. Past an episode's end the robot stays where it is."""
    ahead, left = torch.arange(network.chunk), steps_left[:, None]
    chunks = actions[torch.arange(len(actions))[:, None] + ahead.minimum(left - 1).clamp(min=0)]
    return chunks.masked_fill((ahead >= left)[..., None] & torch.tensor(network.view.relative), 0)


def _nearest(chunks: Tensor, logits: Tensor, wanted: Tensor) -> tuple[Tensor, Losses]:
    """The mode nearest to each demonstration. It is pulled hardest, so none need average."""
    misses = chunks - wanted[:, None]
    nearest = misses.square().sum((2, 3)).argmin(1)
    return chunks[torch.arange(len(chunks)), nearest], {
        "choice": CHOICE * functional.cross_entropy(logits, nearest),
        "losers": LOSERS * misses.abs().mean(),
    }
