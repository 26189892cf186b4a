"""A reward that predicts the rewards recorded with a dataset."""

import time
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from worldsim.data.corpus import Corpus
from worldsim.data.formats import open_dataset
from worldsim.data.view import View, rate_ratio
from worldsim.grounding.lessons import Lessons, learn_to_see
from worldsim.grounding.network import Situation, head
from worldsim.grounding.stored import Senses
from worldsim.rewards.learned import LearnedReward
from worldsim.training.loop import Checkpoint, Losses, Plan, Progress, fit
from worldsim.training.scaling import Scaler
from worldsim_client.backend import Floats

UPDATES = 6000
STEPS = {
    "parts": 256,
    "poses": 256,
    "keypoints": 36,
    "motion": 64,
}  # In a batch. Each is two frames.
LEVEL_SCALE = 4.0  # A level adds up the rewards of many steps.


class RecordedReward(LearnedReward):
    """Pays for the frame reached, plus the rise in a level, as most written rewards do."""

    method = "recorded"
    flagged: Tensor  # Whether its data showed any success. If not, it never reports one.

    def __init__(self, view: View, senses: Senses) -> None:
        super().__init__(view, senses)
        self.judge = head(self.grounding.width, 3)
        self.rewards = Scaler(1)
        self.register_buffer("flagged", torch.tensor(False))

    def forward(self, situation: Situation) -> tuple[Tensor, Tensor, Tensor]:
        """The frame's scaled worth and level, and the logit of success now."""
        worth, level, logit = self.judge(situation.features).unbind(1)
        return worth, LEVEL_SCALE * level, 4 * logit

    def pay(self, before: Tensor, situation: Situation) -> tuple[Tensor, Tensor, Tensor]:
        worth, level, logit = self(situation)
        # RL would seek out the frames where it promises more than was ever recorded.
        rewards = self.rewards.within_range(self.rewards.restore(worth + level - before[:, 0]))
        return rewards.float(), (logit > 0) & self.flagged, level.float()[:, None]


def recorded_rewards(paths: Sequence[Path], corpus: Corpus) -> Floats:
    """The reward for leaving each row of the corpus that `paths` gave, or NaN where unknown.

    At a lower rate, the rewards of the steps that are merged add up.
    """
    rewards, tracks = np.full(len(corpus.frames), np.nan, np.float32), iter(corpus.tracks)
    for dataset in map(open_dataset, paths):
        stride = rate_ratio(dataset.info.fps, corpus.view.fps)
        for index, length in enumerate(dataset.lengths):
            recorded = dataset.skim(index).rewards
            for phase in range(min(stride, length)):
                rows = next(tracks).rows[:-1]
                if recorded is not None:
                    merged = recorded[phase:][: (length - 1 - phase) // stride * stride]
                    rewards[rows.start : rows.stop] = merged.reshape(len(rows), stride).sum(1)
    return rewards


def learn_recorded(
    reward: RecordedReward,
    corpus: Corpus,
    rewards: Floats,
    deadline: float,
    updates: int | None = None,
    checkpoint: Checkpoint | None = None,
) -> Progress:
    """Train `reward` in place on `rewards`, one for each row, until `deadline` at the latest."""
    tracks = [t for t in corpus.tracks if np.isfinite(rewards[t.rows.start : t.rows.stop]).any()]
    if not tracks:
        raise ValueError("No episode here has recorded rewards. Use --method steps.")
    # Rewards go on after success, so every frame is kept.
    whole = [replace(t, goal_row=t.rows[-1] if t.success else None) for t in tracks]
    known = np.concatenate([rewards[t.rows.start : t.rows.stop] for t in tracks])
    if np.nanmin(known) == np.nanmax(known):
        raise ValueError(f"Every recorded reward is {np.nanmin(known):g}. Use --method steps.")
    if not reward.history:
        learn_to_see(reward.grounding, corpus, (deadline - time.monotonic()) / 3)
    reward.history.append({"stage": "recorded", "episodes": len({t.fingerprint for t in tracks})})
    lessons = Lessons(reward.grounding, corpus, whole)
    targets = torch.from_numpy(known)
    reward.rewards.fit(targets[:, None])
    mean, spread = reward.rewards.statistics[:2, 0]
    targets = (targets - mean) / spread  # Not clipped, as a rare reward is what matters most.
    paid = targets.isfinite().nonzero()[:, 0]

    # Success is known up to the frame that first shows it, and throughout a failure.
    goals = torch.tensor([t.goal_row if t.success else t.rows.stop for t in tracks])[lessons.track]
    flagged = torch.tensor([t.success is not None for t in tracks])[lessons.track]
    solved, judged = (lessons.rows == goals).float(), (flagged & (lessons.rows <= goals)).float()
    reward.flagged.fill_(any(track.success for track in tracks))

    def objective() -> Losses:
        left = paid[torch.randint(len(paid), (STEPS[reward.senses.vision],))]
        picks = torch.cat([left, left + 1])
        situation = reward.grounding(lessons.percepts(picks, jitter=0.001))
        worth, level, logits = reward(situation)
        before, after = level.chunk(2)
        return {
            "reward": functional.mse_loss(worth.chunk(2)[1] + after - before, targets[left]),
            "success": functional.binary_cross_entropy_with_logits(
                logits, solved[picks], judged[picks]
            ),
            "hindsight": 0.05 * lessons.hindsight_loss(situation, picks),
        }

    plan = Plan("Reward", deadline - time.monotonic(), updates or UPDATES, 4e-3, 0.1)
    return fit(reward, [objective], plan, checkpoint)
