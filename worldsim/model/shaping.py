"""Shaping a model to its data."""

from dataclasses import asdict, replace
from typing import Any

import numpy as np
import torch

from worldsim.data.corpus import Corpus
from worldsim.data.view import View
from worldsim.model.dynamics import Dynamics
from worldsim.model.layers import to_picture
from worldsim.model.presets import Preset
from worldsim.model.regimes import SPARSE, regime_of
from worldsim.model.things.discovery import NOTHING, SAMPLE_PIXELS, discover
from worldsim.model.transitions import Transitions

SCALE_ROWS = 100_000  # The size of the sample.


def new_dynamics(data: Transitions, view: View, preset: Preset, latent: bool) -> Dynamics:
    rows = data.weights.nonzero()[:, 0]

    def sample(count: int) -> torch.Tensor:
        return rows[:: -(-len(rows) // count)]

    shown = sample(max(32, SAMPLE_PIXELS // (data.canvas[0] * data.canvas[1])))
    pictures, following = (to_picture(data.frames[shown + step].cpu()) for step in (0, 1))
    usual = pictures.median(0, keepdim=True).values
    acted, found = data.actions[shown].cpu(), NOTHING
    if not latent and regime_of(data) is not SPARSE:
        preset = preset.for_dense_video()
    elif not latent and (found := discover(pictures, following, usual, acted)).glimpse:
        preset = preset.beside_things()
    model = Dynamics(
        *data.frames.shape[1:],
        data.actions.shape[1],
        data.states.shape[1],
        _targets(data, view, rows),
        len(found.looks),
        found.glimpse,
        **asdict(preset),
    )
    before, after = (
        data.context(sample(SCALE_ROWS) + step, frames=False).to(usual.device) for step in (0, 1)
    )
    model.calibrate(view.relative, usual, found, before, after)
    return model


def widened(corpus: Corpus, model: Dynamics) -> Corpus:
    """Let the view's actions, and the states that `model` may predict, reach as far as the data."""
    view = corpus.view
    actions = corpus.actions[:, : len(view.action_low)]
    low = np.fmin(view.action_low, np.fmin.reduce(actions))
    high = np.fmax(view.action_high, np.fmax.reduce(actions))
    own = ~np.isnan(actions).all(1)  # Other robots' rows hold zeros for this one's state.
    model.states.widen(torch.from_numpy(corpus.states[own | np.roll(own, 1), : view.state_dim]))
    bounds: dict[str, Any] = {
        "action_low": tuple(low.tolist()),
        "action_high": tuple(high.tolist()),
    }
    return replace(corpus, view=replace(view, **bounds))


def _targets(data: Transitions, view: View, rows: torch.Tensor) -> list[list[int]]:
    """Pairs of an action value that is a target and the state value that follows it."""
    rows = rows[:: -(-len(rows) // SCALE_ROWS)]
    actions, states = data.actions[rows, : len(view.relative)], data.states[rows, : view.state_dim]
    known = ~actions.isnan().any(1)
    actions, states, pairs = actions[known], states[known], []
    for number, relative in enumerate(view.relative if view.state_dim else ()):
        gaps = (actions[:, number, None] - states).square().mean(0)
        # A joint that hardly moves says little, so the state in the same place is preferred.
        own = number if states.shape[1] == actions.shape[1] else int(gaps.argmin())
        if not relative and gaps[own] < max(actions[:, number].var(), actions.var(0).median()):
            pairs.append([number, own])
    return pairs
