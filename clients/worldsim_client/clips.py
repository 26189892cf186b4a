"""What a command causes: a clip for each env, which counts as one step."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from worldsim_client.backend import Observations, StepResult

# For each frame: the observation's pictures and any `agent_pos`, and the `MEASURES`.
Clip = dict[str, NDArray[Any]]
MEASURES = ("reward", "success", "uncertainty")
NO_WORDS = (
    "This world takes no words. Teach it from episodes with instructions: "
    "`worldsim words DATA --world WORLD`."
)


def as_one_step(
    frames: Sequence[StepResult], pixel_keys: Mapping[str, str]
) -> tuple[StepResult, NDArray[np.object_]]:
    """Each env's last frame, with its clip's total reward and worst uncertainty. And the clips."""
    playing = np.arange(len(frames[0].reward))
    rows: list[list[Clip]] = [[] for _ in playing]
    for frame in frames:
        parts = {key: frame.observations.pixels[name] for name, key in pixel_keys.items()}
        columns: dict[str, Any] = parts | {name: getattr(frame, name) for name in MEASURES}
        if frame.observations.agent_pos is not None:
            columns["agent_pos"] = frame.observations.agent_pos
        for row, env in enumerate(playing):
            rows[env].append({key: column[row] for key, column in columns.items()})
        playing = playing[~np.asarray(frame.last)]
    clips = [{key: np.stack([row[key] for row in each]) for key in each[0]} for each in rows]

    def last(key: str) -> NDArray[Any]:
        return np.stack([clip[key][-1] for clip in clips])

    observations = Observations(
        {name: last(key) for name, key in pixel_keys.items()},
        last("agent_pos") if "agent_pos" in clips[0] else None,
    )
    reward = np.array([clip["reward"].sum() for clip in clips])
    uncertainty = np.array([clip["uncertainty"].max() for clip in clips])
    return StepResult(observations, reward, last("success"), uncertainty), np.array(clips, object)
