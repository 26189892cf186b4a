"""Go-Explore's archive: the best known way to each cell, in bounded memory."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from PIL import Image

from worldsim.data.observations import read_cameras
from worldsim.exploration.counts import CELL_LEVELS, CELL_SHAPE

MOST_CELLS, MOST_BYTES = 100_000, 2**30  # Of snapshots. Past either, the most visited tenth go.

Snapshot = tuple[bytes, ...]


class Way(NamedTuple):
    """An episode so far. Ways that begin alike share their beginning."""

    seed: int
    cell: bytes
    score: float = 0.0
    steps: int = 0
    action: Any = None  # The last.
    before: "Way | None" = None

    def then(self, action: Any, cell: bytes, reward: float) -> "Way":
        return Way(self.seed, cell, self.score + reward, self.steps + 1, action, self)

    def stages(self) -> list["Way"]:
        """The way after each of its steps."""
        stages, way = [], self
        while way.before is not None:
            stages.append(way)
            way = way.before
        return stages[::-1]

    def rank(self) -> tuple[float, int]:
        return self.score, -self.steps


@dataclass(slots=True)
class Entry:
    way: Way
    snapshot: Snapshot
    visits: int = 0


def greys_of(observation: Any) -> bytes:
    """Each camera's picture on the cells' grid."""
    cameras = read_cameras(observation).values()
    images = (Image.fromarray(frame).convert("L") for frame in cameras)
    return b"".join(i.resize(CELL_SHAPE[::-1], Image.Resampling.BOX).tobytes() for i in images)


_LEVELS = bytes(CELL_LEVELS * grey // 255 for grey in range(256))


def cell_of(observation: Any) -> bytes:
    return greys_of(observation).translate(_LEVELS)


class Archive:
    def __init__(self, most_cells: int = MOST_CELLS, most_bytes: int = MOST_BYTES) -> None:
        self.entries: dict[bytes, Entry] = {}
        self._most_cells, self._most_bytes, self._bytes = most_cells, most_bytes, 0

    def wants(self, way: Way) -> bool:
        known = self.entries.get(way.cell)
        return known is None or way.rank() > known.way.rank()

    def add(self, way: Way, snapshot: Snapshot) -> None:
        known = self.entries.get(way.cell)
        # A higher score may open what was shut before, so the cell is worth trying anew.
        visits = known.visits if known and known.way.score == way.score else 0
        self._bytes += _size(snapshot) - (_size(known.snapshot) if known else 0)
        self.entries[way.cell] = Entry(way, snapshot, visits)
        if len(self.entries) > self._most_cells or self._bytes > self._most_bytes:
            ranked = sorted(self.entries.values(), key=lambda entry: entry.visits)
            for entry in ranked[max(1, len(ranked) * 9 // 10) :]:
                self._bytes -= _size(self.entries.pop(entry.way.cell).snapshot)

    def visit(self, cells: set[bytes]) -> None:
        for cell in cells & self.entries.keys():
            self.entries[cell].visits += 1

    def draw(self, random: np.random.Generator, count: int) -> Iterator[Entry]:
        """Seldom visited cells are likelier. Half the draws are of those with the best score."""
        entries = list(self.entries.values())
        weights = 1 / np.sqrt([entry.visits + 1 for entry in entries])
        scores = np.array([entry.way.score for entry in entries])
        best = weights * (scores == scores.max())
        odds = weights / weights.sum() + best / best.sum()
        return (entries[k] for k in random.choice(len(entries), count, p=odds / 2))


def _size(snapshot: Snapshot) -> int:
    return sum(map(len, snapshot))
