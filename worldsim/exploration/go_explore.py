"""Go-Explore (Ecoffet et al. 2021): return to a seldom seen cell, and explore from there."""

import tempfile
import time
from dataclasses import replace
from pathlib import Path

from gymnasium.spaces import Discrete

from worldsim.data.actors import SmoothRandomActor
from worldsim.data.collect import Env, Recording, describe
from worldsim.data.corpus import load_corpus
from worldsim.data.store import StoreWriter
from worldsim.exploration.archive import Archive, Way
from worldsim.exploration.returning import ByReplay, returner
from worldsim.exploration.site import Site
from worldsim.exploration.trip import Trip
from worldsim.grounding.lessons import choose_vision
from worldsim.grounding.stored import Senses
from worldsim.policy.cloning import clone
from worldsim.policy.network import PolicyNetwork

TRIP_STEPS, TRIPS = 100, 20  # So many trips are drawn at once.
NEW_STARTS = 4  # With each draw, for as long as resets show new cells.
LESSONS, CLONING_SECONDS = 200, 60  # At most so many ways are imitated.


class GoExplore:
    def __init__(self, return_by: str | None = None) -> None:
        self._return_by, self.archive = return_by, Archive()
        self.best: dict[int, Way] = {}  # For each start, the best way that has ended in a reward.

    def explore(self, site: Site) -> None:
        trip = Trip(site.env())
        trip.start(site.seed())
        back = returner(self._return_by, trip)
        self._actor, varied = SmoothRandomActor(trip.env.action_space, site.seed()), True
        while True:
            for _ in range(NEW_STARTS * varied):
                trip.start(site.seed())
                varied = trip.way.cell not in self.archive.entries
                self._wander(trip, back)
            for entry in self.archive.draw(site.random, TRIPS):
                back.go_back(entry)
                self._wander(trip, back)

    def _wander(self, trip: Trip, back: ByReplay) -> None:
        self._actor.reset()
        seen = set()
        for _ in range(TRIP_STEPS):
            if trip.over:
                break
            seen.add(trip.way.cell)
            if self.archive.wants(trip.way):
                self.archive.add(trip.way, back.snapshot())
            before = trip.way
            trip.step(self._actor.act(trip.observation))
            if trip.way.score > before.score:
                self._note(trip.way)
        self.archive.visit(seen)
        back.learn(trip.way)

    def _note(self, way: Way) -> None:
        self.best[way.seed] = max(way, self.best.get(way.seed, way), key=Way.rank)
        if len(self.best) > LESSONS:
            del self.best[min(self.best.values(), key=Way.rank).seed]

    def learned(self, env: Env) -> PolicyNetwork:
        """The imitation phase: the best ways are played again, and cloned."""
        if not self.best:
            raise ValueError(
                "The data is saved, but it has no reward to imitate. Explore for longer."
            )
        with tempfile.TemporaryDirectory() as scratch:
            folder = Path(scratch, "best")
            with StoreWriter(folder, describe(env, 0, actions=True)) as writer:
                for way in self.best.values():
                    recording = Recording(env, way.seed, way.steps)
                    all(recording.step(stage.action) for stage in way.stages())
                    writer.add(replace(recording.episode(), success=None, success_step=None))
            corpus = load_corpus([folder])
        # A game seen by its motion would look unknown after any slip.
        vision = "keypoints" if isinstance(env.action_space, Discrete) else choose_vision(corpus)
        network = PolicyNetwork(corpus.view, Senses(vision))
        clone(network, corpus, time.monotonic() + CLONING_SECONDS)
        return network
