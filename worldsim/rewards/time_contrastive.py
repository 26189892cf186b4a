"""A time-contrastive reward (Sermanet et al. 2018): for looking as one video does, step by step."""

import time
from typing import Any

import torch
from torch import Tensor, nn

from worldsim.data.corpus import Corpus
from worldsim.data.view import View
from worldsim.grounding.attention import KeypointGrounding
from worldsim.grounding.geometry import RELATED, length
from worldsim.grounding.network import Situation, head
from worldsim.grounding.shown import ShownGrounding
from worldsim.grounding.stored import Senses
from worldsim.rewards.watching import VideoReward, watch
from worldsim.training.loop import Checkpoint, Losses, Plan, Progress, fit
from worldsim.training.scaling import Scaler, ridge

EMBEDDING = 32
MARGIN = 1.0  # For frames a whole video apart.
TRIPLETS = {"parts": 128, "poses": 128, "keypoints": 24, "motion": 64}  # In a batch.
UPDATES, MIMICKED = 1500, 2048  # The second counts the frames that the state is regressed on.
SQUARED, ROOT, NEARING = 0.005, 0.02, 2.0  # The reward's terms, in lengths of the video's path.


class TimeContrastive(VideoReward):
    """It recalls how many steps have passed, and how far it was from the video's last frame."""

    method, recall = "tcn", 2
    demonstration: Tensor  # (frames, EMBEDDING)
    slopes: Tensor  # From the embedding to the robot's state, both scaled.

    def __init__(self, view: View, senses: Senses, frames: int, joints: int) -> None:
        """`frames` is the demonstration's length, and `joints` that of the state to mimic."""
        super().__init__(view, senses)
        grounding = self.grounding
        self._layout = {"frames": frames, "joints": joints}
        self._views, self._width = 1, grounding.width
        if isinstance(grounding, KeypointGrounding):  # Its features begin with each camera's own.
            self._views = len(view.cameras)
            self._width = 2 * grounding.parts.shape[0] // self._views
        elif isinstance(grounding, ShownGrounding):  # The rest of the scene differs in each start.
            self._width = RELATED
        self.encoders = nn.ModuleList(head(self._width, EMBEDDING) for _ in range(self._views))
        self.joints, self.embeddings = Scaler(joints), Scaler(EMBEDDING)
        self.register_buffer("slopes", torch.zeros(EMBEDDING, joints))
        self.register_buffer("demonstration", torch.zeros(frames, EMBEDDING))

    def layout(self) -> dict[str, Any]:
        return dict(self._layout)

    def by_view(self, situation: Situation) -> Tensor:
        """(n, views, EMBEDDING), each from one camera alone."""
        seen = situation.features[:, : self._views * self._width].chunk(self._views, 1)
        views = [encoder(each) for encoder, each in zip(self.encoders, seen, strict=True)]
        return torch.stack(views, 1)  # On a sphere, all that is far would be equally far.

    def embed(self, situation: Situation) -> Tensor:
        return self.by_view(situation).mean(1)

    @torch.no_grad()
    def follow(self, canvases: Tensor) -> None:
        """Take this video, of `frames` frames, as the one to imitate."""
        if isinstance(grounding := self.grounding, ShownGrounding):
            ends = grounding.parts(canvases[[0, -1]])
            grounding.task.copy_(grounding.task_between(*ends.split(1))[0])
        self.demonstration.copy_(self.embed_video(canvases))

    @torch.no_grad()
    def mimic(self, canvases: Tensor) -> Tensor:
        """The robot's own state, in which it would look like each of these frames."""
        if not self.slopes.numel():
            raise ValueError("This reward's videos had no robot state. Learn it from some that do.")
        scaled = self.embeddings(self.embed_video(canvases)) @ self.slopes
        return self.joints.within_range(self.joints.restore(scaled))

    def learn_to_mimic(self, embeddings: Tensor, states: Tensor) -> None:
        self.embeddings.fit(embeddings)
        self.joints.fit(states)
        self.slopes.copy_(ridge(self.embeddings(embeddings), self.joints(states), 1e-3))

    def pay(self, before: Tensor, situation: Situation) -> tuple[Tensor, Tensor, Tensor]:
        steps, was = before.unbind(1)
        video, now = self.demonstration, self.embed(situation).float()
        gaps = length(now[:, None] - video)[..., 0] / length(video - video[-1]).max()
        # Another start may be nearer to the end, so to be ahead of the video is no fault.
        passed = torch.arange(len(video), device=video.device) < steps[:, None]
        gap = gaps[:, -1:].where(passed, gaps).amin(1)
        left = gaps[:, -1].sqrt()  # The last of the way counts most, or a policy stops short.
        rewards = NEARING * (was - left) - SQUARED * gap.square() - ROOT * gap
        return rewards, torch.zeros_like(rewards) > 0, torch.stack([steps + 1, left], 1)


def learn_time_contrastive(
    reward: TimeContrastive,
    corpus: Corpus,
    demonstration: Tensor,
    deadline: float,
    updates: int | None = None,
    checkpoint: Checkpoint | None = None,
) -> Progress:
    """Train `reward` in place, until `deadline` on the monotonic clock at the latest."""
    lessons = watch(reward, corpus, deadline, shortest=6)
    states, count = torch.from_numpy(corpus.states)[lessons.rows], TRIPLETS[reward.senses.vision]
    several = len(reward.encoders) > 1
    usual_length = (lessons.last - lessons.first).float().median()

    def objective() -> Losses:
        anchors = torch.randint(len(states), (count,))
        first, last = lessons.first[anchors], lessons.last[anchors]
        # From the same video, so that its background is no help.
        negatives = first + (torch.rand(count) * (last - first + 1)).long()
        # A positive is anywhere on the way there. If it were always near, all that is not near
        # would be equally far, and the reward flat.
        share = torch.rand(count) * (not several or torch.rand(count) < 0.5)
        positives = anchors + (share * (negatives - anchors)).long()
        picks = torch.cat([anchors, positives, negatives])
        views = reward.by_view(reward.grounding(lessons.percepts(picks, jitter=0.003)))
        anchor, positive, negative = views.chunk(3)
        # Another camera gives the positive, and the anchor's own the negative.
        close = length(anchor - positive.roll(1, 1))[..., 0]
        far = length(anchor - negative)[..., 0]
        margins = MARGIN * (negatives - positives).abs() / usual_length
        return {"triplet": (close - far + margins[:, None]).relu().mean()}

    @torch.no_grad()
    def finish() -> None:
        reward.eval().follow(demonstration)
        if states.numel():
            some = torch.randperm(len(states))[:MIMICKED]
            seen = (reward.grounding(lessons.percepts(picks, 0)) for picks in some.split(256))
            reward.learn_to_mimic(torch.cat(list(map(reward.embed, seen))), states[some])

    def save(progress: Progress) -> None:
        finish()
        reward.train()
        if checkpoint:
            checkpoint(progress)

    plan = Plan("Time contrast", deadline - time.monotonic(), updates or UPDATES, 2e-3, 0.1)
    progress = fit(reward, [objective], plan, save)
    finish()
    return progress
