"""What a dataset holds, found without decoding its pictures."""

from collections import Counter
from dataclasses import dataclass

import numpy as np
from tqdm import tqdm

from worldsim.data.episodes import Cameras, Dataset

COMMONEST = 5


@dataclass(frozen=True)
class Summary:
    path: str
    format: str
    episodes: int
    frames: int
    shortest: int  # In frames.
    longest: int
    fps: float
    max_episode_steps: int | None
    cameras: Cameras
    state_dim: int
    action_dim: int
    action_min: list[float] | None  # As recorded.
    action_max: list[float] | None
    action_low: tuple[float, ...] | None  # As declared.
    action_high: tuple[float, ...] | None
    flagged: int  # Episodes that say whether they succeeded.
    successes: int | None
    distinct_instructions: int
    instructions: dict[str, int]  # The commonest, with how many episodes have each.
    rewarded: int  # Episodes with recorded rewards.
    missing: int  # Episodes that are listed, but not on disk.
    unreadable: dict[int, str]  # Why, by the episode's position.
    problems: list[str]  # What was left out or assumed, or looks wrong.


def summarise(dataset: Dataset) -> Summary:
    """An episode that cannot be read is listed in `unreadable`, and the rest still count."""
    info = dataset.info
    least, most = np.full(info.action_dim, np.inf), np.full(info.action_dim, -np.inf)
    outcomes: Counter[bool | None] = Counter()
    instructions: Counter[str] = Counter()
    unreadable, rewarded = {}, 0
    for index in tqdm(range(len(dataset)), "inspect", unit="episode", leave=False, delay=2):
        try:
            episode = dataset.skim(index)
        except ValueError as error:
            unreadable[index] = str(error)
            continue
        rewarded += episode.rewards is not None
        outcomes[episode.success] += 1
        if episode.instruction:
            instructions[episode.instruction] += 1
        if episode.actions is not None and len(episode.actions):
            least = np.minimum(least, episode.actions.min(axis=0))
            most = np.maximum(most, episode.actions.max(axis=0))
    has_actions, flagged = np.isfinite(least).any(), outcomes[True] + outcomes[False]
    problems = list(dataset.problems)
    if constant := np.flatnonzero(least == most).tolist():
        problems.append(f"These action dimensions never change: {constant}.")
    if stills := sum(length < 2 for length in dataset.lengths):
        problems.append(f"{stills} of {len(dataset)} episodes have one frame, and show no step.")
    return Summary(
        path=str(dataset.path),
        format=info.format,
        episodes=len(dataset),
        frames=sum(dataset.lengths),
        shortest=min(dataset.lengths),
        longest=max(dataset.lengths),
        fps=info.fps,
        max_episode_steps=info.max_episode_steps,
        cameras=dict(info.cameras),
        state_dim=info.state_dim,
        action_dim=info.action_dim,
        action_min=least.tolist() if has_actions else None,
        action_max=most.tolist() if has_actions else None,
        action_low=info.action_low,
        action_high=info.action_high,
        flagged=flagged,
        successes=outcomes[True] if flagged else None,
        distinct_instructions=len(instructions),
        instructions=dict(instructions.most_common(COMMONEST)),
        rewarded=rewarded,
        missing=len(dataset.missing),
        unreadable=unreadable,
        problems=problems,
    )
