"""The State-to-Go Transformer (Zhou et al. 2023): a reward for changing as the videos do."""

import time
from typing import Any

import torch
from torch import Tensor, nn
from torch.func import functional_call
from torch.nn import functional

from worldsim.data.corpus import Corpus
from worldsim.data.view import View
from worldsim.grounding.network import Situation, head
from worldsim.grounding.stored import Senses
from worldsim.rewards.arrow import Arrow
from worldsim.rewards.watching import VideoReward, watch
from worldsim.training.loop import Checkpoint, Losses, Plan, Progress, fit

EMBEDDING, CONTEXT = 32, 4
WINDOWS = {"parts": 64, "poses": 64, "keypoints": 12, "motion": 24}  # In a batch.
UPDATES = 2000
CLIP = 0.01  # The bound on the critic's weights.
PREDICTION, ADVERSARY, DISTANCE, ARROW = 0.5, 0.05, 1.0, 0.02  # The encoder's losses.
REACH = 64  # Steps. In a long video, frames further apart tell nothing of the way between.
STEP_SCALE, PAY, PATCH_PAY = 10.0, 0.05, 0.05


class StateToGo(VideoReward):
    """It recalls the last few embeddings, and whether the episode has begun."""

    method, recall = "stg", CONTEXT * EMBEDDING + 1
    usual_gap: Tensor  # How far the critic puts the videos' steps above those reversed.

    def __init__(
        self, view: View, senses: Senses, critic: float = 0.3, progression: float = 1.0
    ) -> None:
        """`critic` and `progression` weigh the reward's two terms."""
        super().__init__(view, senses)
        self.weights = {"critic": critic, "progression": progression}
        self.encoder = head(self.grounding.width, EMBEDDING)
        self.positions = nn.Parameter(0.1 * torch.randn(CONTEXT, EMBEDDING))
        self.transformer = nn.TransformerEncoderLayer(
            EMBEDDING, 2, 2 * EMBEDDING, 0, functional.silu, batch_first=True, norm_first=True
        )
        self.change = nn.Linear(EMBEDDING, EMBEDDING)
        self.critic = nn.Sequential(nn.Linear(2 * EMBEDDING, 64), nn.ReLU(), nn.Linear(64, 1))
        self.clock = nn.Linear(EMBEDDING, 1, bias=False)
        # A game goes round in cycles, along which no clock can keep rising. A task's must not pay.
        cyclic = self.grounding.by_motion
        self.turning = nn.Linear(EMBEDDING, EMBEDDING, bias=False) if cyclic else None
        self.arrow = Arrow(*self.grounding.parts.shape) if cyclic else None
        self.register_buffer("usual_gap", torch.ones(()))

    def layout(self) -> dict[str, Any]:
        return dict(self.weights)

    def embed(self, situation: Situation) -> Tensor:
        return self.encoder(situation.features)

    def predict(self, past: Tensor) -> Tensor:
        """What follows each of (n, CONTEXT, EMBEDDING), from it and those before it."""
        future = nn.Transformer.generate_square_subsequent_mask(CONTEXT, past.device)
        return past + 0.1 * self.change(self.transformer(past + self.positions, future))

    def distance(self, before: Tensor, after: Tensor) -> Tensor:
        """The steps between two embeddings, as a signed logarithm."""
        steps = self.clock(after - before)[..., 0]
        if self.turning:
            steps = steps + (self.turning(before) * after - self.turning(after) * before).sum(-1)
        return signed_log(STEP_SCALE * steps)

    def gap(self, before: Tensor, after: Tensor, expected: Tensor, frozen: bool = False) -> Tensor:
        """How much more like the videos' the critic finds a step than the predicted one."""
        steps = [torch.cat([before, STEP_SCALE * (end - before)], -1) for end in (after, expected)]
        weights = {name: w.detach() for name, w in self.critic.named_parameters() if frozen}
        pairs = torch.stack(steps)
        scores = functional_call(self.critic, weights, pairs) if frozen else self.critic(pairs)
        return (scores[0] - scores[1])[..., 0]

    def pay(self, before: Tensor, situation: Situation) -> tuple[Tensor, Tensor, Tensor]:
        now, begun = self.embed(situation).float(), before[:, -1:]
        past = before[:, :-1].reshape(-1, CONTEXT, EMBEDDING)
        past = past.where(begun[..., None] > 0, now[:, None])
        gap = self.gap(past[:, -1], now, self.predict(past)[:, -1]) / self.usual_gap
        terms = {"critic": gap.tanh(), "progression": self.distance(past[:, -1], now)}
        if self.arrow and situation.step is not None:
            terms["progression"] += PATCH_PAY * self.arrow.progress(situation.step)
        rewards = PAY * torch.stack([self.weights[k] * terms[k] for k in terms]).sum(0)
        recalled = torch.cat([past[:, 1:].flatten(1), now, torch.ones_like(begun)], 1)
        return rewards, torch.zeros_like(rewards) > 0, recalled


def signed_log(steps: Tensor) -> Tensor:
    return steps.sign() * steps.abs().log1p()


def learn_state_to_go(
    reward: StateToGo,
    corpus: Corpus,
    deadline: float,
    updates: int | None = None,
    checkpoint: Checkpoint | None = None,
    distance: float = DISTANCE,
) -> Progress:
    """Train `reward` in place, until `deadline` on the monotonic clock at the latest."""
    lessons = watch(reward, corpus, deadline, shortest=CONTEXT + 1)
    leaving, count = (lessons.steps_left > 0).nonzero()[:, 0], WINDOWS[reward.senses.vision]

    def objective() -> Losses:
        for weight in reward.critic.parameters():
            weight.data.clamp_(-CLIP, CLIP)
        now = leaving[torch.randint(len(leaving), (count, 1))]
        first, last = lessons.first[now], lessons.last[now]
        # As in `pay`, the first frame stands in for those before it.
        window = (now + torch.arange(1 - CONTEXT, 2)).maximum(first)
        reach = (last - first + 1.0).clamp(max=REACH) ** torch.rand(
            count, 1
        )  # Near as often as far.
        other = (now + (reach * torch.randn(count, 1).sign()).long()).clamp(first, last)
        picks = torch.cat([window, other], 1)
        situation = reward.grounding(lessons.percepts(picks.flatten(), jitter=0.002))
        embeddings = reward.embed(situation).unflatten(0, picks.shape)
        past, following = embeddings[:, :CONTEXT], embeddings[:, 1:-1]
        expected = reward.predict(past)
        # The critic's game moves only the predicted change, or the embeddings would drift for ever.
        before, after, change = past.detach(), following.detach(), expected - past
        gaps = reward.gap(before, after, before + change.detach())
        # A prediction is an average of the videos' steps, so against that alone a critic learns to
        # favour any odd step. It is shown each step backwards too.
        backwards = reward.gap(before, after, 2 * before - after)
        reward.usual_gap.lerp_(backwards.detach().abs().mean() + 1e-9, 0.02)
        fooled = reward.gap(before, after, before + change, frozen=True)
        apart = reward.distance(embeddings[:, :, None], embeddings[:, None])
        steps = (picks[:, None] - picks[:, :, None]).float()
        losses = {
            "critic": -(gaps + backwards).mean(),
            "prediction": PREDICTION * functional.mse_loss(expected, following),
            "adversary": ADVERSARY * fooled.mean(),
            "distance": distance * functional.mse_loss(apart, signed_log(steps)),
            "hindsight": 0.2 * lessons.hindsight_loss(situation, picks.flatten()),
        }
        if reward.arrow and situation.step is not None:
            losses["arrow"] = (
                distance * ARROW * reward.arrow.loss(situation.step[CONTEXT :: picks.shape[1]])
            )
        return losses

    seconds, updates = deadline - time.monotonic(), updates or UPDATES
    plan = Plan("State-to-go", seconds, updates, 3e-3, 0.1, paces={reward.critic: 0.05})
    return fit(reward, [objective], plan, checkpoint)
