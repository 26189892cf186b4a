"""How closely a world follows recordings that it never saw, beside two controls."""

from collections import defaultdict
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from tqdm import tqdm

from worldsim.audit.metrics import decibels, gmsd, gradient_energy, squared_errors, ssim
from worldsim.audit.replayer import Moments, Replayer
from worldsim.data.corpus import Corpus, Track
from worldsim.data.episodes import Cameras
from worldsim.data.view import split_canvas
from worldsim.model.replay import spread_windows
from worldsim.model.sampler import Sampling
from worldsim.model.world import World
from worldsim_client.backend import Indices, Pixels

HORIZONS = (1, 5, 10, 20, 40)
HEADLINE_HORIZON = 10  # Or the longest that the episodes allow.
WINDOWS, STEPS = 128, 1280  # At most, for each horizon.

# The ways to predict, as the endings of a measure's name.
ONE_STEP, SAMPLED, COPY, SHUFFLED = "", "_sampled", "_copy", "_shuffled_actions"

Scores = dict[str, dict[int, float]]  # By measure and way, then by horizon.


@dataclass(frozen=True)
class Replays:
    """The replays at one horizon."""

    horizon: int
    rows: Indices
    errors: Mapping[str, NDArray[np.float64]]  # By way: each replay's mean squared error.


@dataclass(frozen=True)
class Fidelity:
    episodes: int
    scores: Scores
    cameras: dict[str, Scores]
    headline: Replays


@dataclass(frozen=True)
class _Comparison:
    errors: NDArray[np.float64]
    ssim: float
    gmsd: float
    energy: int
    true_energy: int

    @classmethod
    def of(cls, guess: Pixels, truth: Pixels) -> "_Comparison":
        energies = gradient_energy(guess), gradient_energy(truth)
        return cls(squared_errors(guess, truth), ssim(guess, truth), gmsd(guess, truth), *energies)

    @classmethod
    def pooled(cls, parts: Mapping[str, "_Comparison"], cameras: Cameras) -> "_Comparison":
        """Every pixel of every camera counts alike."""
        areas, each = [h * w for h, w in cameras.values()], [parts[name] for name in cameras]
        return cls(
            np.average([part.errors for part in each], 0, areas),
            float(np.average([part.ssim for part in each], 0, areas)),
            float(np.average([part.gmsd for part in each], 0, areas)),
            sum(part.energy for part in each),
            sum(part.true_energy for part in each),
        )

    def note(self, scores: Scores, way: str, horizon: int) -> None:
        scores["psnr" + way][horizon] = decibels(float(self.errors.mean()))
        scores["ssim" + way][horizon] = self.ssim
        scores["gmsd" + way][horizon] = self.gmsd
        # A covered camera has no gradients at all.
        scores["sharpness" + way][horizon] = max(1, self.energy) / max(1, self.true_energy)


def unseen_tracks(world: World, corpus: Corpus) -> list[Track]:
    tracks = [t for t in corpus.tracks if t.fingerprint not in world.seen and len(t.rows) > 1]
    if not tracks:
        raise ValueError("The world was trained on every one of these episodes. Give it others.")
    return tracks


def measure_fidelity(replayer: Replayer, corpus: Corpus, sampling: Sampling) -> Fidelity:
    cameras = corpus.view.cameras
    scores: Scores = defaultdict(dict)
    by_camera: dict[str, Scores] = {name: defaultdict(dict) for name in cameras}
    for horizon in tqdm(HORIZONS, "Replaying", unit="horizon", delay=1):
        rows = spread_windows(corpus.tracks, horizon, min(WINDOWS, STEPS // horizon))
        if not len(rows):
            break
        truth, errors = replayer.recorded(rows + horizon), {}
        true_parts = split_canvas(truth.canvases, cameras)
        for ways, guess in _guesses(replayer, rows, horizon, sampling).items():
            parts = {
                name: _Comparison.of(frames, true_parts[name])
                for name, frames in split_canvas(guess.canvases, cameras).items()
            }
            whole = _Comparison.pooled(parts, cameras)
            for way in ways:
                errors[way] = whole.errors
                whole.note(scores, way, horizon)
                for name, part in parts.items():
                    part.note(by_camera[name], way, horizon)
                if corpus.view.state_dim:
                    squares = np.square(guess.states - truth.states, dtype=np.float64)
                    scores["state_error" + way][horizon] = float(np.sqrt(squares.mean()))
        if horizon <= HEADLINE_HORIZON:
            headline = Replays(horizon, rows.numpy(), errors)
    return Fidelity(
        len({track.fingerprint for track in corpus.tracks}),
        dict(sorted(scores.items())),
        {name: dict(sorted(own.items())) for name, own in by_camera.items()},
        headline,
    )


def _guesses(
    replayer: Replayer, rows: Tensor, horizon: int, sampling: Sampling
) -> dict[tuple[str, ...], Moments]:
    """Each guess at `horizon` steps after `rows`, by the ways that give it."""
    order = torch.randperm(len(rows), generator=torch.Generator().manual_seed(replayer.seed))
    others = torch.empty_like(rows).index_copy_(0, order, rows[order.roll(1)])
    runs: dict[tuple[str, ...], tuple[Tensor, Sampling]] = {(SHUFFLED,): (others, Sampling())}
    if sampling == Sampling():
        runs[ONE_STEP, SAMPLED] = rows, sampling
    else:
        runs |= {(ONE_STEP,): (rows, Sampling()), (SAMPLED,): (rows, sampling)}
    past, last = replayer.past(rows), range(horizon, horizon + 1)
    with ThreadPoolExecutor() as pool:  # ONNX Runtime gives each call one core.
        ends = pool.map(lambda run: replayer.imagined(past, run[0], last, run[1]), runs.values())
        return {(COPY,): replayer.recorded(rows), **dict(zip(runs, ends, strict=True))}
