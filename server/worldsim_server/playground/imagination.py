"""The world on its server. Each step names its snapshot, so a rewind or a loss needs no more."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from worldsim_client.clips import Clip
from worldsim_client.episodes import Observation
from worldsim_client.remote import RemoteEnv
from worldsim_server.playground.timeline import Action, Imagined

GONE = "The world's server is gone. Start it again, and this page will carry on."
REPLACED = "The server now has another world. Reload this page."


class Imagination:
    def __init__(self, connect: Callable[[], RemoteEnv]) -> None:
        self._connect = connect
        self.env = connect()
        self.spec = self.env.world_spec
        self.outage: str | None = None  # Why the server is out of reach.
        self._held: bytes | None = None  # The snapshot of what the server holds.

    def begin(self, seed: int, options: dict[str, Any]) -> Imagined:
        with self._reaching():
            self._probe()
            return self._keep(*self.env.reset(seed=seed, options=options))

    def step(self, snapshot: bytes, action: Action) -> Imagined:
        with self._reaching():
            if snapshot is not self._held:
                self._restore(snapshot)
            observation, reward, _, _, info = self.env.step(np.array(action, np.float32))
            return self._keep(observation, info, reward)

    def clip(self, snapshot: bytes, command: str) -> Clip:
        with self._reaching():
            self._restore(snapshot)
            observation, *_, info = self.env.say(command)
            self._keep(observation, info)
            return dict(info["clip"])

    def check(self, snapshot: bytes) -> None:
        """Finds out whether the server is there, and connects again if it is back."""
        with self._reaching():
            self._restore(snapshot)

    def close(self) -> None:
        self.env.close()

    def _probe(self) -> None:
        """Fails at once if the server is gone, where a reset or a restore would wait for it."""
        if self._held:
            self.env.snapshot()

    def _restore(self, snapshot: bytes) -> None:
        self._probe()
        try:
            self.env.restore(snapshot)
        except ValueError:
            raise ValueError("The server's world has changed. Start a new episode.") from None
        self._held = snapshot

    def _keep(self, observation: Observation, info: dict[str, Any], reward: float = 0) -> Imagined:
        self._held = snapshot = self.env.snapshot()
        text, success = info["instruction"], info["is_success"]
        return Imagined(observation, snapshot, text, success, reward, info.get("uncertainty"))

    @contextmanager
    def _reaching(self) -> Iterator[None]:
        try:
            if self.outage:
                # The old env would keep trying until its timeout, and hold the page up meanwhile.
                self.env.close()
                self.env = self._connect()
            self.outage = None if self.env.world_spec == self.spec else REPLACED
            if self.outage:
                raise ValueError(self.outage)
            yield
        except OSError:
            self.outage, self._held = GONE, None
            raise
