"""Go-Explore's three ways of getting back to a cell."""

import zlib
from typing import Any, cast

import numpy as np
import torch
from gymnasium import spaces
from torch import Tensor
from torch.nn import functional

from worldsim.exploration.archive import CELL_LEVELS, Entry, Snapshot, Way
from worldsim.exploration.trip import Trip
from worldsim.grounding.network import head
from worldsim.training.online import Online, Replay

AHEAD = 4  # The most steps by which a goal is ahead, in hindsight and on the way back.
PATIENCE = 20  # Steps without getting further, after which a policy's return is given up.
CAPACITY, BATCH, STEPS_AN_UPDATE = 100_000, 128, 8


class ByReplay:
    """For an env that its seed and the actions determine."""

    def __init__(self, trip: Trip) -> None:
        self._trip = trip

    def snapshot(self) -> Snapshot:
        """What it needs to come back to where the trip is now, besides the way there."""
        return ()

    def go_back(self, entry: Entry) -> None:
        self._trip.start(entry.way.seed)
        for stage in entry.way.stages():
            if not self._trip.over:
                self._trip.step(stage.action)

    def learn(self, way: Way) -> None:
        """From a trip that is over."""


class BySnapshot(ByReplay):
    """For an env with `snapshot` and `restore`, as a world has."""

    def snapshot(self) -> Snapshot:
        return (self._trip.env.get_wrapper_attr("snapshot")(),)

    def go_back(self, entry: Entry) -> None:
        self._trip.resume(entry.way, *self._trip.env.get_wrapper_attr("restore")(*entry.snapshot))


class ByEmulator(ByReplay):
    """For Atari games. The emulator's state leaves out the screen."""

    def __init__(self, trip: Trip) -> None:
        super().__init__(trip)
        self._game = cast(Any, trip.env.unwrapped)
        self._kind = type(self._game.clone_state())

    def snapshot(self) -> Snapshot:
        state = self._game.clone_state(include_rng=True).serialize()
        return zlib.compress(state, 1), zlib.compress(self._trip.observation, 1)

    def go_back(self, entry: Entry) -> None:
        state, screen = map(zlib.decompress, entry.snapshot)
        self._game.restore_state(self._kind(state))
        shape = self._trip.observation.shape
        self._trip.resume(entry.way, np.frombuffer(screen, np.uint8).reshape(shape), {})


class ByPolicy(ByReplay):
    """For an env with luck in it. A policy, taught in hindsight, steers for the way's cells."""

    def __init__(self, trip: Trip) -> None:
        super().__init__(trip)
        self._space: Any = trip.env.action_space
        self._network = head(2 * len(trip.way.cell), spaces.flatdim(self._space))
        self._learner, self._replay = Online(self._network, 2e-3), Replay(CAPACITY)

    def go_back(self, entry: Entry) -> None:
        trip, stalled = self._trip, 0
        trip.start(entry.way.seed)
        ahead = [stage.cell for stage in entry.way.stages()]
        while ahead and stalled < PATIENCE and not trip.over and trip.way.cell != entry.way.cell:
            goal = next((cell for cell in ahead if cell != trip.way.cell), entry.way.cell)
            trip.step(self._act(trip.way.cell, goal))
            # It need not hit each cell, but only be nearer to a later one than to the next.
            gaps = (_levels(ahead[: 2 * AHEAD]) - _levels([trip.way.cell])).abs().sum(1)
            passed = int((gaps == gaps.min()).nonzero()[-1]) + int(gaps.min() == 0)
            ahead, stalled = ahead[passed:], 0 if passed else stalled + 1

    @torch.no_grad()
    def _act(self, cell: bytes, goal: bytes) -> Any:
        output = self._network(_inputs(_levels([cell]), _levels([goal])))[0]
        if isinstance(self._space, spaces.Discrete):
            return self._space.start + int(output.softmax(0).multinomial(1))
        share = (1 + output.numpy().reshape(self._space.shape)) / 2
        return self._space.low + share * (self._space.high - self._space.low)

    def learn(self, way: Way) -> None:
        if not (stages := way.stages()):
            return
        cells = _levels([stage.before.cell for stage in stages if stage.before] + [way.cell])
        now = torch.arange(len(stages))
        later = (now + torch.randint(1, AHEAD + 1, now.shape)).clamp(max=len(stages))
        actions = np.array([spaces.flatten(self._space, s.action) for s in stages], np.float32)
        self._replay.add(_inputs(cells[now], cells[later]), torch.from_numpy(actions))
        for _ in range(1 + len(stages) // STEPS_AN_UPDATE):
            inputs, wanted = self._replay.sample(BATCH)
            self._learner.minimise(self._loss(self._network(inputs), wanted))

    def _loss(self, outputs: Tensor, actions: Tensor) -> Tensor:
        if isinstance(self._space, spaces.Discrete):
            return functional.cross_entropy(outputs, actions)
        low, high = (torch.tensor(end).flatten() for end in (self._space.low, self._space.high))
        return functional.mse_loss(outputs, (2 * (actions - low) / (high - low) - 1).float())


def returner(name: str | None, trip: Trip) -> ByReplay:
    """By default, a snapshot if the env takes them."""
    if name in (None, "snapshot"):
        if trip.env.has_wrapper_attr("snapshot"):
            return BySnapshot(trip)
        if trip.env.has_wrapper_attr("clone_state"):
            return ByEmulator(trip)
        if name:
            raise ValueError("This env takes no snapshots. Use --return-by replay or policy.")
    return ByPolicy(trip) if name == "policy" else ByReplay(trip)


def _levels(cells: list[bytes]) -> Tensor:
    return torch.frombuffer(bytearray().join(cells), dtype=torch.uint8).view(len(cells), -1).float()


def _inputs(cells: Tensor, goals: Tensor) -> Tensor:
    return torch.cat([cells / CELL_LEVELS, goals - cells], 1)
