"""Turning what the scout suspects into the size of error to expect."""

from collections.abc import Sequence

import torch

from worldsim.data.corpus import Track
from worldsim.model.replay import spread_windows
from worldsim.model.sampler import Sampling, WorldSampler
from worldsim.model.transitions import Recordings
from worldsim.training.scaling import ridge

PIXELS, FEWEST, BATCH = 2**21, 32, 32  # The size of the sample.
UNSEEN = 0.1  # Grey levels. Smaller errors are all alike.


def calibrate_doubt(sampler: WorldSampler, data: Recordings, tracks: Sequence[Track]) -> None:
    """Fit the logarithm of a step's error, on `tracks` that training never saw."""
    # Where the whole frame is denoised, a step costs several times as much.
    pixels = data.canvas[0] * data.canvas[1] * (4 if sampler.dynamics.of_camera_video else 1)
    starts = spread_windows(tracks, 1, max(FEWEST, PIXELS // pixels)).to(data.frames.device)
    if len(starts) < FEWEST:
        return
    signs, errors = [], []
    for rows in starts.split(BATCH):
        prediction = sampler(data.context(rows), rows, Sampling())
        signs.append(prediction.signs)
        errors.append((prediction.frames.float() - data.frames[rows + 1]).square().mean((1, 2, 3)))
    logs = (torch.cat(errors).sqrt() + UNSEEN).log()
    sampler.dynamics.doubt_fit.copy_(ridge(torch.cat(signs).cpu(), logs.double().cpu(), 1e-3))
