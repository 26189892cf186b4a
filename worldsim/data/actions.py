"""What recorded actions mean, and what becomes of them at a lower rate."""

from collections.abc import Sequence

import numpy as np

from worldsim.data.episodes import DatasetInfo, Episode
from worldsim_client.backend import Floats


def relative_dimensions(episodes: Sequence[Episode], action_dim: int) -> tuple[bool, ...]:
    """For each dimension, whether it commands a motion rather than a target.

    A target follows some value of the robot's state, and a motion follows the change in one.
    Without state, a target is told by how little it varies from one step to the next.
    """
    acted = [
        (e.actions, e.states) for e in episodes if e.actions is not None and len(e.actions) > 1
    ]
    if not acted:
        return (False,) * action_dim
    actions = np.concatenate([actions for actions, _ in acted])
    states = [states for _, states in acted if states is not None]
    if states:
        as_target = _best_correlation(actions, np.concatenate([s[1:] for s in states]))
        as_motion = _best_correlation(actions, np.concatenate([s[1:] - s[:-1] for s in states]))
        return tuple((as_motion > as_target).tolist())
    changes = np.concatenate([np.diff(actions, axis=0) for actions, _ in acted])
    return tuple((changes.std(0) > 0.3 * actions.std(0) + 1e-6).tolist())


def _best_correlation(columns: Floats, others: Floats) -> Floats:
    a, b = ((x - x.mean(0)) / (x.std(0) + 1e-6) for x in (columns, others))
    return np.abs(a.T @ b / len(a)).max(1)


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
