"""Whatever chooses the actions while episodes are recorded, and two that suit any env."""

import copy
from typing import Any, Protocol

import numpy as np
from gymnasium import spaces

_CORRELATION = 0.85  # Between one smooth action and the next: a direction lasts about six steps.


class Actor(Protocol):
    def reset(self) -> None:
        """Called at the start of each episode, after the env's own reset."""

    def act(self, obs: Any) -> Any: ...


class RandomActor:
    """An independent sample of the action space at each step."""

    def __init__(self, action_space: spaces.Space[Any], seed: int) -> None:
        self._space = copy.deepcopy(action_space)  # Seeding must not disturb the env's own.
        self._seed = seed
        self.reseed(0)

    def reseed(self, episode_seed: int) -> None:
        """Tie the draws to an episode, so that an appended recording does not replay them."""
        self._rng = np.random.default_rng([self._seed, episode_seed])
        self._space.seed(int(self._rng.integers(2**32)))

    def reset(self) -> None:
        """Nothing carries over between steps."""

    def act(self, obs: Any) -> Any:
        return self._space.sample()


class SmoothRandomActor(RandomActor):
    """Random actions that persist, and so travel further than independent ones.

    Continuous actions drift about the middle of their bounds; others are held for a while.
    """

    _last: Any = None

    def reset(self) -> None:
        self._last = None

    def act(self, obs: Any) -> Any:
        space = self._space
        if isinstance(space, spaces.Box) and np.issubdtype(space.dtype, np.floating):
            return self._drift(space)
        if self._last is None or self._rng.random() > _CORRELATION:
            self._last = space.sample()
        return self._last

    def _drift(self, space: spaces.Box) -> Any:
        noise = self._rng.standard_normal(space.shape)
        if self._last is not None:
            noise = _CORRELATION * self._last + np.sqrt(1 - _CORRELATION**2) * noise
        self._last = noise
        # A missing bound is put 2 from the other, or at ±1 if both are missing.
        low = np.where(space.bounded_above, space.high - 2, -1)
        low = np.where(space.bounded_below, space.low, low).astype(np.float64)
        high = np.where(space.bounded_above, space.high, low + 2)
        action = low + (high - low) * (1 + np.tanh(noise)) / 2
        return np.asarray(action.clip(low, high), space.dtype)


class NoisyActor(RandomActor):
    """Another actor's actions, plus Gaussian noise in units of half their range."""

    def __init__(
        self, actor: Actor, action_space: spaces.Space[Any], noise: float, seed: int
    ) -> None:
        if not isinstance(action_space, spaces.Box) or not action_space.is_bounded():
            raise ValueError("Noise needs actions in a bounded Box. Leave out --noise.")
        super().__init__(action_space, seed)
        self._actor, self._spread = actor, noise * (action_space.high - action_space.low) / 2

    def reseed(self, episode_seed: int) -> None:
        super().reseed(episode_seed)
        if isinstance(inner := getattr(self, "_actor", None), RandomActor):
            inner.reseed(episode_seed + 1)

    def reset(self) -> None:
        self._actor.reset()

    def act(self, obs: Any) -> Any:
        return self._actor.act(obs) + self._rng.normal(0, self._spread)
