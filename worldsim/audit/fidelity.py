"""How closely a world follows recordings that it never saw, beside two controls."""

from collections import defaultdict
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import torch
from tqdm import tqdm

from worldsim.audit.metrics import psnr, ssim
from worldsim.data.corpus import Corpus, Track
from worldsim.data.view import split_canvas
from worldsim.model.pipeline import Sampling, WorldPipeline
from worldsim.model.replay import replay, spread_windows
from worldsim.model.runners import Runner
from worldsim.model.transitions import Recordings
from worldsim.model.world import World
from worldsim_client.backend import Pixels

HORIZONS = (1, 5, 10, 20, 40)
WINDOWS, STEPS = 128, 1280  # At most, for each horizon.
ACTION_MARGIN = 0.5  # dB that the right actions must gain over others' actions.


@dataclass(frozen=True)
class Fidelity:
    episodes: int
    scores: dict[str, dict[int, float]]  # By measure, then by horizon.

    @property
    def follows_actions(self) -> bool:
        shuffled = self.scores["psnr_shuffled_actions"]
        return any(score - shuffled[h] >= ACTION_MARGIN for h, score in self.scores["psnr"].items())


def unseen_tracks(world: World, corpus: Corpus) -> list[Track]:
    tracks = [t for t in corpus.tracks if t.fingerprint not in world.seen and len(t.rows) > 1]
    if not tracks:
        raise ValueError("The world was trained on every one of these episodes. Give it others.")
    return tracks


def measure_fidelity(
    pipeline: WorldPipeline, corpus: Corpus, sampling: Sampling, runner: Runner, seed: int
) -> Fidelity:
    tracks = corpus.tracks
    data = Recordings(corpus, torch.device("cpu"))
    scores: dict[str, dict[int, float]] = defaultdict(dict)

    def pictures(canvases: torch.Tensor) -> Pixels:
        return _without_padding(canvases.numpy(), corpus)

    for horizon in tqdm(HORIZONS, "Replaying", unit="horizon", delay=1):
        rows = spread_windows(tracks, horizon, min(WINDOWS, STEPS // horizon))
        if not len(rows):
            break
        order = torch.randperm(len(rows), generator=torch.Generator().manual_seed(seed))
        others = torch.empty_like(rows).index_copy_(0, order, rows[order.roll(1)])
        runs = {"": (Sampling(), rows), "_shuffled_actions": (Sampling(), others)}
        if sampling != Sampling():
            runs["_sampled"] = (sampling, rows)
        with ThreadPoolExecutor() as pool:  # ONNX Runtime gives each call one core.
            ends = {
                name: pool.submit(replay, pipeline, data, rows, [horizon], how, seed, acts, runner)
                for name, (how, acts) in runs.items()
            }
        guesses = {"_copy": data.frames[rows], **{n: end.result()[0] for n, end in ends.items()}}
        guesses.setdefault("_sampled", guesses[""])
        truth = pictures(data.frames[rows + horizon])
        for name, guess in guesses.items():
            scores[f"psnr{name}"][horizon] = psnr(pictures(guess), truth)
            scores[f"ssim{name}"][horizon] = ssim(pictures(guess), truth)
    return Fidelity(len({track.fingerprint for track in tracks}), dict(sorted(scores.items())))


def _without_padding(canvases: Pixels, corpus: Corpus) -> Pixels:
    """The cameras side by side, cut to the height of the shortest."""
    parts: Sequence[Pixels] = list(split_canvas(canvases, corpus.view.cameras).values())
    return canvases[:, : min(p.shape[1] for p in parts), : sum(p.shape[2] for p in parts)]
