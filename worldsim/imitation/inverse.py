"""Inverse dynamics: the action between two frames, from the frames round it."""

import time
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from worldsim.data.corpus import Corpus, Track
from worldsim.data.view import View
from worldsim.grounding.lessons import Lessons, learn_to_see
from worldsim.grounding.network import MOTION_GAIN, head
from worldsim.grounding.stored import GroundedModel, Senses
from worldsim.training.loop import Losses, Plan, Progress, fit
from worldsim.training.scaling import Scaler
from worldsim_client.backend import Floats, Pixels

WINDOW = torch.arange(-1, 3)  # From the frame that the action leaves. A servo lags its target.
BATCH = {"parts": 256, "poses": 256, "keypoints": 24}
UPDATES = 2500


class InverseDynamics(GroundedModel):
    takes_sides = False

    def __init__(self, view: View, senses: Senses) -> None:
        super().__init__(view, senses)
        self.actions, self.state_steps = Scaler(len(view.action_low)), Scaler(view.state_dim)
        width = len(WINDOW) * (2 * self.grounding.parts.shape[0] + view.state_dim)
        self.linear = nn.Linear(width, len(view.action_low))
        self.rest = head(width, len(view.action_low))

    def forward(self, parts: Tensor, states: Tensor) -> Tensor:
        """Scaled actions, from windows (n, WINDOW, ...) of what was seen."""
        places = parts[..., :2]
        now = [places[:, 1], self.grounding.states(states[:, 1])]
        motions = [MOTION_GAIN * places.diff(dim=1), self.state_steps(states.diff(dim=1))]
        features = torch.cat([each.flatten(1) for each in (*now, *motions)], 1)
        return self.linear(features) + self.rest(features)

    @torch.no_grad()
    def label(self, canvases: Pixels, states: Floats) -> Floats:
        """The actions between one episode's frames."""
        frames = torch.from_numpy(canvases)
        parts = torch.cat([self.grounding.parts(some) for some in frames.split(256)])
        windows = (torch.arange(len(frames) - 1)[:, None] + WINDOW).clamp(0, len(frames) - 1)
        scaled = self(parts[windows], torch.from_numpy(states)[windows])
        return self.actions.within_range(self.actions.restore(scaled)).numpy()


def check_actions(corpus: Corpus) -> None:
    if not np.isfinite(corpus.actions).any():
        raise ValueError("These episodes have no actions to learn from. Name some that have.")


def learn_inverse(
    model: InverseDynamics, corpus: Corpus, deadline: float, updates: int | None = None
) -> Progress:
    """Train `model` in place on whole episodes, whatever their task or outcome."""
    tracks = [replace(track, goal_row=None) for track in corpus.tracks]
    check_actions(corpus)
    learn_to_see(model.grounding, corpus, (deadline - time.monotonic()) / 3)
    lessons = Lessons(model.grounding, corpus, tracks)
    actions = torch.from_numpy(corpus.actions)[lessons.rows]
    acted = actions.isfinite().all(1).nonzero()[:, 0]
    model.actions.fit(actions)
    model.state_steps.fit(lessons.states[acted + 1] - lessons.states[acted])

    def objective() -> Losses:
        picks = acted[torch.randint(len(acted), (BATCH[model.senses.vision], 1))]
        windows = (picks + WINDOW).clamp(lessons.first[picks], lessons.last[picks])
        seen = lessons.percepts(windows.flatten(), jitter=0.001)
        guess = model(*(each.unflatten(0, windows.shape) for each in (seen.parts, seen.states)))
        wanted = model.actions(actions[picks[:, 0]])
        return {"action": functional.smooth_l1_loss(guess, wanted, beta=0.2)}

    return fit(
        model,
        [objective],
        Plan("Inverse dynamics", deadline - time.monotonic(), updates or UPDATES),
    )


def explained(model: InverseDynamics, corpus: Corpus, tracks: Sequence[Track]) -> float | None:
    """R² on these tracks' actions, as a mean over the action values that vary, if any do."""
    rows = [slice(track.rows.start, track.rows.stop) for track in tracks if len(track.rows) > 1]
    if not rows:
        return None
    found = np.concatenate([model.label(corpus.frames[r], corpus.states[r]) for r in rows])
    true = np.concatenate([corpus.actions[r][:-1] for r in rows])
    known = np.isfinite(true).all(1)
    found, true = found[known], true[known]
    if not len(true) or not (varies := true.var(0) > 1e-12).any():
        return None
    return float(np.mean(1 - np.square(found - true).mean(0)[varies] / true.var(0)[varies]))
