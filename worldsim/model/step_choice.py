"""Choosing a world's number of denoising steps, by the energy score on held-out episodes.

Error against the truth always prefers the blurred mean. The energy score is proper: it is least
when samples are spread as the true futures are.
"""

import math
import time
from collections.abc import Sequence

import torch
from torch import Tensor

from worldsim.data.corpus import Track
from worldsim.model.replay import predictions, spread_windows
from worldsim.model.sampler import Sampling, WorldSampler
from worldsim.model.transitions import Recordings

# Fewer steps than these still blend rival outcomes, which the score hardly sees.
SAMPLING_STEPS = (8, 16)
HORIZON = 3
WINDOWS, BATCH, SAMPLES = 384, 8, 2
# What sampling at all must gain, and then each further doubling, as shares of copying's score.
WORTH_SAMPLING, WORTH_DOUBLING = 0.04, 0.005


def candidates(sampler: WorldSampler) -> tuple[int, ...]:
    """The mean of camera video always blurs, which misleads whatever learned from true frames."""
    return 2 if sampler.dynamics.of_camera_video else 1, *SAMPLING_STEPS


def energy_scores(
    sampler: WorldSampler, data: Recordings, tracks: Sequence[Track], seconds: float, updates: int
) -> dict[int, float]:
    """Each candidate's score as a share of copying's, on as many windows as time allows."""
    started = time.monotonic()
    horizon = min(HORIZON, max((len(track.rows) - 1 for track in tracks), default=0))
    if not horizon:
        return {}
    count = min(WINDOWS, BATCH + updates // 4)  # Choosing must not outlast a short training.
    starts = spread_windows(tracks, horizon, count).to(data.frames.device)
    batches = starts[torch.randperm(len(starts))].split(16 * BATCH if starts.is_cuda else BATCH)
    totals, copying = dict.fromkeys(candidates(sampler), 0.0), 1e-9
    for done, rows in enumerate(batches, 1):
        truth = torch.stack([data.frames[rows + step + 1] for step in range(horizon)], 1)
        copying += _distance(data.frames[rows][:, None], truth)
        twice = rows.repeat(SAMPLES)
        actions = [data.actions[twice + step] for step in range(horizon)]
        for steps in totals:
            run = predictions(sampler, data.context(twice), actions, Sampling(steps), seed=done)
            one, other = torch.stack([each.frames for each in run], 1).chunk(SAMPLES)
            totals[steps] += (
                _distance(one, truth) + _distance(other, truth) - _distance(one, other)
            ) / 2
        if (time.monotonic() - started) * (done + 1) / done > seconds:
            break
    return {steps: total / copying for steps, total in totals.items()}


def best_steps(scores: dict[int, float], fewest: int = 1) -> int:
    def charged(steps: int) -> float:
        price = WORTH_SAMPLING + WORTH_DOUBLING * math.log2(steps / 2) if steps > 1 else 0
        return scores[steps] + price

    return min(scores, key=charged, default=fewest)


def _distance(clips: Tensor, others: Tensor) -> float:
    return float((clips.float() - others.float()).flatten(1).norm(dim=1).sum())
