"""Replaying recorded actions from a true frame, without looking at the truth again."""

from collections.abc import Iterable, Iterator, Sequence

import numpy as np
import torch
from torch import Tensor

from worldsim.data.corpus import Track, window_rows
from worldsim.model.context import Context
from worldsim.model.noise import next_keys
from worldsim.model.runners import Runner
from worldsim.model.sampler import Prediction, Sampling, WorldSampler
from worldsim.model.transitions import Recordings


def spread_windows(tracks: Sequence[Track], steps: int, count: int) -> Tensor:
    """At most `count` start rows, evenly through the tracks that have `steps` to give."""
    rows = window_rows(tracks, steps)
    return torch.from_numpy(rows[np.linspace(0, len(rows) - 1, min(count, len(rows))).astype(int)])


def predictions(
    sampler: WorldSampler,
    context: Context,
    actions: Iterable[Tensor],
    sampling: Sampling,
    seed: int,
    runner: Runner | None = None,
) -> Iterator[Prediction]:
    """What follows `context` under each batch of actions."""
    device = sampler.dynamics.device
    numbers = torch.arange(len(context.frames), device=device)
    context, keys = context.to(device), next_keys(torch.full_like(numbers, seed)) + numbers
    for action in actions:
        keys, context = next_keys(keys), context.acting(action.to(device))
        prediction = sampler(context, keys, sampling, runner)
        context = context.after(prediction.frames, prediction.states)
        yield prediction


def replay(
    sampler: WorldSampler,
    data: Recordings,
    rows: Tensor,
    horizons: Sequence[int],
    sampling: Sampling,
    seed: int = 0,
    action_rows: Tensor | None = None,
    runner: Runner | None = None,
) -> list[Tensor]:
    """The canvases at these horizons after `rows`, under the actions from `action_rows` on."""
    action_rows = rows if action_rows is None else action_rows
    actions = (data.actions[action_rows + step] for step in range(max(horizons)))
    steps = predictions(
        sampler, sampler.encode(data.context(rows)), actions, sampling, seed, runner
    )
    return [
        sampler.decode(prediction.frames, data.canvas).cpu()
        for step, prediction in enumerate(steps, 1)
        if step in horizons
    ]
