"""UniSim's reward (Yang et al. 2024): progress in the predicted number of steps to success."""

import time
from typing import Self

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from worldsim.data.corpus import Corpus
from worldsim.data.view import View
from worldsim.grounding.lessons import Lessons, learn_to_see
from worldsim.grounding.network import Situation, head
from worldsim.grounding.stored import GroundedModel, Senses
from worldsim.rewards.learned import LearnedReward
from worldsim.training.loop import Checkpoint, Losses, Plan, Progress, fit
from worldsim_client.backend import Floats

STEP_REWARD = 0.05
SUCCESS_REWARD = 0.25  # More would drown the steps' signal in the luck of when success comes.
STEP_SCALE = 10.0
UPDATES = 9000
# Keypoints are learned too, at far more cost a frame.
BATCH = {"parts": 576, "poses": 576, "keypoints": 72, "motion": 144}
STEADINESS = 0.02
FAILURE_STEPS = 30  # Added to what a failure had left, so that a mistake beyond repair costs dear.
GRADE_WORTH = 0.8  # As a share of the steps that a success usually takes.
NEAR_SUCCESS = 3  # Steps. The line between success and failure is learned from the frames by it.


class StepsReward(LearnedReward):
    method = "steps"

    def __init__(self, view: View, senses: Senses) -> None:
        super().__init__(view, senses)
        self.judge = head(self.grounding.width, 2)

    def forward(self, situation: Situation) -> tuple[Tensor, Tensor]:
        """The steps left to success, and the logit of success now."""
        steps, logit = self.judge(situation.features).unbind(1)
        return STEP_SCALE * functional.softplus(steps), 4 * logit

    def pay(self, before: Tensor, situation: Situation) -> tuple[Tensor, Tensor, Tensor]:
        steps, logit = self(situation)
        steps, success = (steps - self.head_start(situation)).float(), logit > 0
        rewards = STEP_REWARD * (before[:, 0] - steps) + SUCCESS_REWARD * success
        return rewards, success, steps[:, None]

    def head_start(self, situation: Situation) -> Tensor | float:
        """Steps taken off the count."""
        return 0.0


class GradedStepsReward(StepsReward):
    """It also pays for a rise in the recorded reward, which tells a near miss from a far one."""

    method = "graded-steps"
    worth: Tensor  # In steps, of rising from the lowest recorded reward to the highest.

    def __init__(self, view: View, senses: Senses) -> None:
        super().__init__(view, senses)
        self.grader = head(self.grounding.width, 1)
        self.register_buffer("worth", torch.tensor(0.0))

    def grade(self, situation: Situation) -> Tensor:
        return self.grader(situation.features)[:, 0]

    def head_start(self, situation: Situation) -> Tensor:
        return self.worth * self.grade(situation).clamp(0, 1)


class CopiedStepsReward(StepsReward):
    """As UniSim has it: a frozen copy of the cloned policy's network, with a head for the steps."""

    method = "policy-steps"
    takes_sides = True

    @classmethod
    def of(cls, policy: GroundedModel) -> Self:
        if policy.senses.vision not in BATCH:
            raise ValueError("Only a built-in policy can be copied for a reward. Use PPO.")
        reward = cls(policy.view, policy.senses)
        reward.grounding.load_state_dict(policy.grounding.state_dict())
        reward.grounding.requires_grad_(False)
        reward.history = list(policy.history)
        return reward

    def forward(self, situation: Situation) -> tuple[Tensor, Tensor]:
        return super().forward(Situation(situation.features.detach()))


def learn_steps(
    reward: StepsReward,
    corpus: Corpus,
    deadline: float,
    updates: int | None = None,
    checkpoint: Checkpoint | None = None,
    recorded: Floats | None = None,
) -> Progress:
    """Train `reward` in place, until `deadline` on the monotonic clock at the latest.

    A success tells how many steps were left in each frame, and a failure that at least that many
    were. Success is false in every frame before the one that succeeds, and throughout a failure.
    A graded reward needs the `recorded` reward for leaving each row.
    """
    if not any(t.goal_row is not None and t.goal_row > t.rows.start for t in corpus.tracks):
        raise ValueError(
            "No episode here succeeded, so there is no goal to learn. Add some that do."
        )
    if not reward.history:
        learn_to_see(reward.grounding, corpus, (deadline - time.monotonic()) / 3)
    reward.history.append(
        {"stage": "steps", "episodes": len({t.fingerprint for t in corpus.tracks})}
    )
    lessons = Lessons(reward.grounding, corpus, corpus.tracks)
    solved = lessons.succeeds & (lessons.steps_left == 0)
    acted = (lessons.steps_left > 0).nonzero()[:, 0]
    close = (lessons.succeeds & (lessons.steps_left <= NEAR_SUCCESS)).nonzero()[:, 0]
    least_steps = lessons.steps_left + FAILURE_STEPS * ~lessons.succeeds
    third = BATCH[reward.senses.vision] // 3
    judged, failures = torch.ones(len(solved)), 0.6
    if isinstance(reward, GradedStepsReward):
        assert recorded is not None
        grades = torch.from_numpy(recorded)[lessons.rows] - float(np.nanmin(recorded))
        grades /= float(np.nanmax(recorded) - np.nanmin(recorded))
        reward.worth.fill_(GRADE_WORTH * 2 * lessons.steps_left[lessons.succeeds].float().median())
        # Grades judge failures better, and a demonstration may stop short of the env's own bar.
        judged = torch.tensor([t.success is not None for t in corpus.tracks])[lessons.track].float()
        failures = 0

    def objective() -> Losses:
        near = close[torch.randint(len(close), (third,))]
        anywhere = acted[torch.randint(len(acted), (third,))]
        picks = torch.cat([anywhere, anywhere + 1, near])
        situation = reward.grounding(lessons.percepts(picks, jitter=0.003))
        steps, logits = reward(situation)
        # In logs, so that an episode which dawdles does not drown the direct ones.
        misses = (steps + 5).log() - (least_steps[picks] + 5).log()
        misses = torch.where(lessons.succeeds[picks], misses, failures * misses.clamp(max=0))
        # RL sees only differences, and a count that jumps about would drown the real progress.
        before, after, _ = steps.chunk(3)
        losses = {
            "steps": 2 * functional.smooth_l1_loss(misses, torch.zeros_like(misses), beta=0.2),
            "jumps": STEADINESS * (before - after - 1).square().mean(),
            "success": functional.binary_cross_entropy_with_logits(
                logits, solved[picks].float(), judged[picks]
            ),
            "hindsight": 0.05 * lessons.hindsight_loss(situation, picks),
        }
        if isinstance(reward, GradedStepsReward):
            reached, wanted = reward.grade(situation).chunk(3)[1], grades[anywhere]
            losses["grade"] = 2 * ((reached - wanted.nan_to_num()).abs() * wanted.isfinite()).mean()
        return losses

    plan = Plan("Reward", deadline - time.monotonic(), updates or UPDATES, 4e-3, 0.1)
    return fit(reward, [objective], plan, checkpoint)
