"""Line up one recording's rows with its frames, so that action t takes frame t to frame t + 1."""

from dataclasses import dataclass

import numpy as np

from worldsim.data.episodes import Episode
from worldsim.data.files import DataError
from worldsim.data.readers import settings
from worldsim.data.readers.source import Array, Entry, Recording
from worldsim_client.backend import Floats


@dataclass(frozen=True)
class Pairing:
    """How a dataset stores its actions."""

    follows_frame: bool
    per_frame: int
    chunked: bool  # Each row looks ahead, and only its first action was carried out.
    choices: range | None  # The values of a discrete action.

    def labels(self, entry: Entry, recording: Recording) -> Episode:
        """Everything but the frames."""
        success, success_step = self._success(entry, recording)
        return Episode(
            frames={},
            actions=None if recording.actions is None else self._actions(entry, recording.actions),
            states=None if recording.states is None else self._states(entry, recording.states),
            rewards=None if recording.rewards is None else self._rewards(entry, recording.rewards),
            instruction=recording.instruction,
            success=success,
            success_step=success_step,
        )

    def _steps(self, entry: Entry, rows: Array, what: str) -> Array:
        """The rows that lie between frames, as (steps, per_frame, ...)."""
        steps, each = entry.length - 1, self.per_frame
        if not steps * each <= len(rows) <= entry.length * each:
            raise DataError(
                f"Episode {entry.name} has {entry.length} frames, but {entry.file} has "
                f"{len(rows)} {what}, so they cannot be paired. Give each frame {each}, or all "
                f"but the last. For another ratio, set actions_per_frame in {settings.NAME}."
            )
        first = 0 if self.follows_frame else len(rows) - steps * each
        return rows[first : first + steps * each].reshape(steps, each, *rows.shape[1:])

    def _actions(self, entry: Entry, rows: Array) -> Floats:
        actions = self._steps(entry, rows[:, 0] if self.chunked else rows, "actions")
        if self.choices:
            actions = actions[..., None] == np.array(self.choices)
        return _floats(entry, actions, "actions")

    def _states(self, entry: Entry, rows: Array) -> Floats:
        states = rows if len(rows) == entry.length else rows[:: self.per_frame]
        if len(states) != entry.length:
            raise DataError(
                f"Episode {entry.name} has {entry.length} frames, but {entry.file} has "
                f"{len(rows)} states. Give each frame one, or leave the states out."
            )
        return _floats(entry, states, "states")

    def _rewards(self, entry: Entry, rows: Array) -> Floats:
        rewards = _floats(entry, self._steps(entry, rows, "rewards"), "rewards").sum(axis=1)
        if len(rewards) and not rewards.any():
            # Many recorders reward only the last row, whose action no frame follows.
            rewards[-1] = np.nan_to_num(rows[-1]).sum()
        return rewards

    def _success(self, entry: Entry, recording: Recording) -> tuple[bool | None, int | None]:
        if recording.success is None:
            return None, None
        flags = _floats(entry, np.atleast_1d(recording.success), "success flags").max(axis=1) > 0
        if flags.all() or not flags.any():  # That labels the episode, and says nothing of when.
            return bool(flags.any()), None
        row = int(flags.argmax()) // (self.per_frame if len(flags) > entry.length else 1)
        is_late = (recording.success_delay and self.follows_frame) or len(flags) < entry.length
        return True, min(row + bool(is_late), entry.length - 1)


def looks_ahead(actions: Array) -> bool:
    """Whether (rows, k, ...) holds overlapping chunks: a row's second action opens the next row.

    Other matrices, such as one action for each of two arms, must be kept whole.
    """
    if actions.ndim < 3 or min(actions.shape[:2]) < 2:
        return False
    rows = actions.astype(float)
    # With `np.abs`, mypy spends over a minute on this line.
    step, overlap = (float(np.nansum(abs(rows[:-1, k] - rows[1:, 0]))) for k in (0, 1))
    return overlap < 0.25 * step


def _floats(entry: Entry, rows: Array, what: str) -> Floats:
    values = rows.astype(np.float32).reshape(len(rows), int(np.prod(rows.shape[1:])))
    if not np.isfinite(values).all():
        raise DataError(
            f"{entry.file} has NaN, infinity or gaps in the {what} of episode {entry.name}. "
            "Repair or remove the episode."
        )
    return values
