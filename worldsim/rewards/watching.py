"""What the rewards that are learned from video alone share."""

import time
from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from worldsim.data.corpus import Corpus, load_corpus
from worldsim.data.formats import open_dataset
from worldsim.data.view import View
from worldsim.grounding.lessons import Lessons, learn_to_see
from worldsim.grounding.network import Situation
from worldsim.grounding.stored import Senses
from worldsim.rewards.learned import LearnedReward


class VideoReward(LearnedReward):
    """It sees no robot state, which most video lacks, and never reports success."""

    def __init__(self, view: View, senses: Senses) -> None:
        super().__init__(replace(view, state_dim=0), senses)

    @abstractmethod
    def embed(self, situation: Situation) -> Tensor: ...

    @torch.no_grad()
    def embed_video(self, canvases: Tensor, instruction: str = "") -> Tensor:
        """A row for each frame."""
        grounding, parts = self.grounding, self.grounding.parts(canvases)
        earlier = (torch.arange(len(parts)) - 1).clamp(min=0) * grounding.by_motion
        task = grounding.read(grounding.tokenise([instruction])).expand(len(parts), -1)
        return self.embed(grounding.relate(task, parts, parts[earlier], task[:, :0]))


def load_videos(
    paths: Sequence[Path], view: View | None, size: int | None = None, fps: float | None = None
) -> Corpus:
    """At `view`'s cameras and rate, whether or not they have its actions and state."""
    if view:
        infos = [open_dataset(path).info for path in paths]
        actions = max(info.action_dim for info in infos)
        fitting = view.relative if actions == len(view.relative) else (False,) * actions
        view = replace(view, state_dim=infos[0].state_dim, relative=fitting)
    return load_corpus(paths, view, size=size, fps=fps)


def blind(corpus: Corpus) -> Corpus:
    """Without the robot's state."""
    nothing = np.zeros((len(corpus.frames), 0), np.float32)
    return replace(corpus, view=replace(corpus.view, state_dim=0), states=nothing)


def watch(reward: VideoReward, corpus: Corpus, deadline: float, shortest: int) -> Lessons:
    """Learn to see, and give the videos that did not fail and have `shortest` frames or more."""
    shown = [t for t in corpus.tracks if t.goal_row is not None]
    tracks = [t for t in shown if (t.goal_row or 0) - t.rows.start + 1 >= shortest]
    if not shown:
        raise ValueError("Every episode here failed, so none shows the task. Add some that do.")
    if not tracks:
        raise ValueError(
            f"These videos are too short: {reward.method} needs some with {shortest} frames or "
            f"more at {corpus.view.fps:g} Hz. Record longer ones, or keep a higher --fps."
        )
    learn_to_see(reward.grounding, blind(corpus), (deadline - time.monotonic()) / 3)
    reward.history.append(
        {"stage": reward.method, "episodes": len({t.fingerprint for t in tracks})}
    )
    return reward.lessons(blind(corpus), tracks)


def total_reward(reward: VideoReward, canvases: Tensor, instruction: str = "") -> float:
    """What an episode that looked like this would be paid."""
    states, (first, *rest) = torch.zeros(1, 0), canvases.split(1)
    memory, total = reward.begin([instruction], first, first, states), 0.0
    for frame in rest:
        paid, _, memory = reward.step(memory, frame, states)
        total += float(paid)
    return total
