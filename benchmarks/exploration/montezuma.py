"""Rooms of Montezuma's Revenge that Go-Explore reaches, beside random play."""

import time
from argparse import Namespace
from contextlib import suppress
from typing import Any

import gymnasium

from benchmarks.table import Table
from worldsim.cli.envs import make_env
from worldsim.data.actors import SmoothRandomActor
from worldsim.exploration.go_explore import GoExplore
from worldsim.exploration.site import Budget, Site

GAME, MINUTES, WANTED = "ale_py:ALE/MontezumaRevenge-v5", 20, 4
ROOM_ADDRESS = 3


class Rooms(gymnasium.Wrapper):
    """It reads the console's memory, for scoring alone."""

    def __init__(self) -> None:
        super().__init__(make_env(GAME, {}))
        self.reached: dict[int, tuple[int, float]] = {}  # At which step and minute.
        self._steps, self._started = 0, time.monotonic()

    def step(self, action: Any) -> Any:
        outcome, self._steps = self.env.step(action), self._steps + 1
        room = int(self.unwrapped.ale.getRAM()[ROOM_ADDRESS])
        self.reached.setdefault(room, (self._steps, (time.monotonic() - self._started) / 60))
        return outcome


class Enough(Exception):
    pass


class UntilWanted(gymnasium.Wrapper):
    def step(self, action: Any) -> Any:
        if len(self.env.reached) >= WANTED:
            raise Enough
        return self.env.step(action)


def go_explore(seed: int, minutes: float) -> tuple[Rooms, Site, GoExplore]:
    rooms, explorer = Rooms(), GoExplore()
    site = Site(lambda: UntilWanted(rooms), Budget(deadline=time.monotonic() + 60 * minutes), seed)
    with suppress(Enough):
        site.run(explorer)
    return rooms, site, explorer


def random_rooms(seed: int, steps: int) -> int:
    """With the same persistent actions that Go-Explore takes."""
    env = Rooms()
    actor = SmoothRandomActor(env.action_space, seed)
    env.reset(seed=seed)
    for _ in range(steps):
        if any(env.step(actor.act(None))[2:4]):
            env.reset()
    return len(env.reached)


def table(args: Namespace) -> Table:
    rows = []
    for seed in args.seeds:
        rooms, site, explorer = go_explore(seed, MINUTES)
        score = max((way.score for way in explorer.best.values()), default=0)
        found = len(rooms.reached), f"{max(rooms.reached.values())[1]:.1f}", site.steps, int(score)
        cells = len(explorer.archive.entries)
        rows.append([*map(str, (seed, *found, cells, random_rooms(seed, site.steps)))])
    header = ["Seed", "Rooms", "Minutes to the last", "Steps", "Score", "Cells", "Random's rooms"]
    return Table(f"Montezuma's Revenge, until {WANTED} rooms or {MINUTES} minutes", header, rows)
