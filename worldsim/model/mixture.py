"""Which episodes a world trains on, and how much each dataset counts."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from worldsim.data.corpus import Corpus, Track, window_rows
from worldsim_client.backend import Floats


@dataclass(frozen=True)
class Mixture:
    tracks: list[Track]
    held_out: list[Track]
    weights: Floats  # For each row, its transition's part in training.


def mix(corpus: Corpus, shares: Sequence[float] | None, seen: frozenset[str]) -> Mixture:
    """By default datasets count by their size, but the main one for at least half."""
    count = int(corpus.sources[-1]) + 1
    if shares and len(shares) != count:
        raise ValueError(f"Give one of --weights for each of the {count} datasets.")
    held_out = {
        track.fingerprint
        for source in range(count)
        for track in replace(corpus, tracks=of_source(corpus, corpus.tracks, source)).split(seen)[1]
    }
    tracks = [track for track in corpus.tracks if track.fingerprint not in held_out]
    rows = window_rows(tracks)
    if not len(rows):
        raise ValueError("No episode left to train on has two frames. Record longer episodes.")
    sizes = np.bincount(corpus.sources[rows], minlength=count)
    wanted = np.array(shares or sizes, float)
    if not shares:
        wanted[corpus.main_source] = max(
            sizes[corpus.main_source], np.delete(sizes, corpus.main_source).sum()
        )
    weights = np.zeros(len(corpus.frames), np.float32)
    weights[rows] = (wanted / sizes.clip(1))[corpus.sources[rows]]
    return Mixture(tracks, [t for t in corpus.tracks if t.fingerprint in held_out], weights)


def of_source(corpus: Corpus, tracks: Sequence[Track], source: int) -> list[Track]:
    return [track for track in tracks if corpus.sources[track.rows.start] == source]
