"""The recorded frames that a world's episodes begin from."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from worldsim.data.corpus import Corpus, Track
from worldsim.storage.atomic import atomic_file
from worldsim.storage.formats import reading
from worldsim_client.backend import Floats, Pixels
from worldsim_client.spaces import encode_instruction

MAX_BYTES = 25_000_000
FILE = "starts.npz"


@dataclass(frozen=True)
class Starts:
    frames: Pixels
    states: Floats
    instructions: NDArray[np.str_]

    @classmethod
    def of(cls, corpus: Corpus, tracks: Sequence[Track]) -> "Starts":
        """First frames from across the tracks: those with an instruction, if any have one."""
        tracks = [track for track in tracks if track.instruction] or tracks
        count = min(len(tracks), max(16, MAX_BYTES // corpus.frames[0].nbytes))
        kept = [tracks[k] for k in np.linspace(0, len(tracks) - 1, count).astype(int)]
        for track in kept:
            encode_instruction(track.instruction)  # Refuse now what no observation could hold.
        rows = [track.rows.start for track in kept]
        states = corpus.states[rows, : corpus.view.state_dim]
        return cls(corpus.frames[rows], states, np.array([t.instruction for t in kept]))

    @classmethod
    def load(cls, folder: Path) -> "Starts":
        with reading(folder / FILE), np.load(folder / FILE, allow_pickle=False) as arrays:
            return cls(**arrays)

    def save(self, folder: Path) -> None:
        with atomic_file(folder / FILE) as staged:
            np.savez_compressed(staged, **vars(self))

    def pick(self, seed: int, instruction: str | None) -> int:
        """A start that was recorded with this instruction, where there is one."""
        matches = np.flatnonzero(self.instructions == (instruction or ""))
        return int(
            np.random.default_rng(seed).choice(matches if len(matches) else len(self.frames))
        )
