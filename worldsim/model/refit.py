"""Training a world a little further on new episodes, if that makes it better on them."""

from collections.abc import Sequence
from pathlib import Path

import torch

from worldsim.data.corpus import Corpus, Track, load_corpus
from worldsim.model.replay import replay, spread_windows
from worldsim.model.runners import fastest_runner
from worldsim.model.sampler import Sampling
from worldsim.model.train import TrainOptions, train_world
from worldsim.model.transitions import Recordings
from worldsim.model.world import World

PACE = 0.05  # A short refit at the usual rate would only do harm.
HORIZON, WINDOWS = 4, 192


def refit_world(
    world: Path, data: Sequence[Path], out: Path, seconds: float, seed: int
) -> tuple[float, float]:
    """The held-out error before and after, in grey levels. `out` gets the better of the two."""
    corpus = load_corpus(data, World.load(world).view, mixed=True)  # Before the clock starts.
    options = TrainOptions(minutes=seconds / 60, init=world, seed=seed)
    refitted = train_world(data, out, options, pace=PACE)
    newest = int(corpus.sources[-1])
    unseen = [track for track in corpus.tracks if track.fingerprint not in refitted.seen]
    unseen = [t for t in unseen if corpus.sources[t.rows.start] == newest] or unseen
    before, after = (_error(World.load(each), corpus, unseen) for each in (world, out))
    if not after < before:
        World.load(world).save(out, world)
    return before, after


def _error(world: World, corpus: Corpus, tracks: Sequence[Track]) -> float:
    horizon = min(HORIZON, max((len(track.rows) - 1 for track in tracks), default=0))
    if not horizon:
        return float("nan")
    device = torch.device("cpu")
    data, rows = Recordings(corpus, device, tagged=False), spread_windows(tracks, horizon, WINDOWS)
    runner = fastest_runner(world.sampler.dynamics, device)
    (frames,) = replay(world.sampler, data, rows, [horizon], Sampling(), runner=runner)
    return float(
        (frames.float() - data.frames[rows + horizon]).square().mean((1, 2, 3)).sqrt().mean()
    )
