"""Replaying recorded actions from a true frame, without looking at the truth again."""

import itertools
from collections.abc import Iterator, Sequence

import numpy as np
import torch
from torch import Tensor

from worldsim.data.corpus import Track, window_rows
from worldsim.model.noise import next_keys
from worldsim.model.pipeline import Sampling, WorldPipeline
from worldsim.model.runners import Runner
from worldsim.model.transitions import Recordings


def spread_windows(tracks: Sequence[Track], steps: int, count: int) -> Tensor:
    """At most `count` start rows, evenly through the tracks that have `steps` to give."""
    rows = window_rows(tracks, steps)
    return torch.from_numpy(rows[np.linspace(0, len(rows) - 1, min(count, len(rows))).astype(int)])


def replay(
    pipeline: WorldPipeline,
    data: Recordings,
    rows: Tensor,
    sampling: Sampling,
    seed: int = 0,
    action_rows: Tensor | None = None,
    runner: Runner | None = None,
) -> Iterator[Tensor]:
    """The imagined frames after `rows`, step by step, under the actions from `action_rows` on."""
    device = pipeline.dynamics.device
    rows = rows.to(data.frames.device)
    action_rows = rows if action_rows is None else action_rows.to(rows.device)
    context = data.context(rows).to(device)
    keys = next_keys(torch.full_like(rows, seed)).to(device) + torch.arange(
        len(rows), device=device
    )
    for step in itertools.count():
        keys = next_keys(keys)
        context = context.acting(data.actions[action_rows + step].to(device))
        prediction = pipeline(context, keys, sampling, runner)
        context = context.after(prediction.frames, prediction.states)
        yield prediction.frames.to(rows.device)
