"""What recorded actions mean, and what becomes of them at a lower rate."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from worldsim.data.episodes import DatasetInfo, Episode
from worldsim_client.backend import Floats

WEAK, STRONG = 0.3, 0.9  # Correlations.


def relative_dimensions(episodes: Iterable[Episode], action_dim: int) -> tuple[bool, ...]:
    """For each dimension, whether it commands a motion rather than a target.

    A target follows some position in the robot's state, and a motion follows the change in one.
    Where it follows neither, a target is told by how little it varies from one step to the next.
    One-hot choices count as motions, so that at a lower rate each becomes how often it was made.
    """
    values, changes, is_binary, ones = _Moments(), _Moments(), True, set[float]()
    for episode in episodes:
        actions, states = episode.actions, episode.states
        if actions is None or len(actions) < 2:
            continue
        if is_binary := is_binary and bool(np.isin(actions, (0, 1)).all()):
            ones.update(actions.sum(1).tolist())
        moves = [] if states is None else [states[1:], np.diff(states, axis=0)]
        values.add(np.hstack([actions, *moves]))
        changes.add(np.diff(actions, axis=0))
    if not values.count:
        return (False,) * action_dim
    if is_binary and len(ones) == 1 and 0 < min(ones) < action_dim:  # One choice a row, or several.
        return (True,) * action_dim
    as_target, as_motion = _following(values.correlations(), action_dim)
    is_jumpy = changes.spread() > 0.3 * values.spread()[:action_dim] + 1e-6
    is_told = np.maximum(as_target, as_motion) > WEAK
    return tuple(np.where(is_told, as_motion > as_target, is_jumpy).tolist())


def _following(correlations: Floats, action_dim: int) -> tuple[Floats, Floats]:
    """How closely each action follows a position, and how closely a change of state."""
    middle = (action_dim + len(correlations)) // 2
    states, moves = slice(action_dim, middle), slice(middle, None)
    # A velocity follows the change in another value. On a circle, positions do so both ways.
    links = correlations[states, moves]
    is_velocity = ((links > STRONG) & (links.T < WEAK)).any(1)
    with_positions = correlations[:action_dim, states][:, ~is_velocity]
    return with_positions.max(1, initial=0), correlations[:action_dim, moves].max(1, initial=0)


class _Moments:
    """The covariance of columns whose rows come an episode at a time."""

    def __init__(self) -> None:
        self.count = 0
        self._origin: Any = 0
        self._sums: Any = 0
        self._products: Any = 0

    def add(self, rows: Floats) -> None:
        if not self.count:  # Measured from a row of its own, a constant column is exactly zero.
            self._origin = rows[0].astype(np.float64)
        shifted = rows - self._origin
        self.count += len(rows)
        self._sums += shifted.sum(0)
        self._products += shifted.T @ shifted

    def spread(self) -> Floats:
        return np.sqrt(self._covariance().diagonal().clip(0))

    def correlations(self) -> Floats:
        """Without their signs."""
        spread = self.spread() + 1e-6
        return np.abs(self._covariance() / np.outer(spread, spread))

    def _covariance(self) -> Floats:
        mean = self._sums / self.count
        return self._products / self.count - np.outer(mean, mean)


def combine_actions(actions: Floats, stride: int, relative: Sequence[bool]) -> Floats:
    """One action for each `stride` recorded ones: motions add up, and the last target stands."""
    steps = len(actions) // stride
    groups = actions[: steps * stride].reshape(steps, stride, actions.shape[1])
    return np.where(relative, groups.sum(1), groups[:, -1])


def action_bounds(
    info: DatasetInfo, actions: Floats, stride: int, relative: Sequence[bool]
) -> tuple[tuple[float, ...], tuple[float, ...]]:
    """The declared bounds at the lower rate or, where there are none, the range of `actions`."""
    low, high = np.fmin.reduce(actions), np.fmax.reduce(actions)
    # Gymnasium wants each interval open, even for a joint that never moved.
    margin = np.where(low == high, 1e-3 * np.maximum(1, np.abs(low)), 0)
    scale = np.where(relative, stride, 1)

    def bound(declared: tuple[float, ...] | None, recorded: Floats) -> tuple[float, ...]:
        limit = recorded if declared is None else scale * np.array(declared)
        return tuple(np.where(np.isfinite(limit), limit, recorded).astype(np.float32).tolist())

    return bound(info.action_low, low - margin), bound(info.action_high, high + margin)
