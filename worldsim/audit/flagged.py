"""Recorded episodes with success flags, replayed in imagination and judged by the reward."""

from collections.abc import Sequence

import numpy as np
import torch
from tqdm import tqdm

from worldsim.audit.clips import one_track_each
from worldsim.audit.pairing import ENVS, Imagination, Paired, beginning
from worldsim.data.corpus import Corpus, Track
from worldsim.policy.evaluation import Outcome
from worldsim.rewards.learned import LearnedReward

# A recording that ends on success has only just got there, so the least lag in the world would
# count as a failure. A replay's last action is held for this long, within the time limit.
GRACE_STEPS = 2


def pair_recordings(world: Imagination, corpus: Corpus, episodes: int, seed: int) -> Paired | None:
    """Up to `episodes` of the flagged ones that are new to the reward, evenly spread, or None."""
    seen = world.reward.seen if isinstance(world.reward, LearnedReward) else ()
    flagged = [
        track
        for track in one_track_each(corpus.tracks, len(corpus.tracks))
        if track.success is not None and track.fingerprint not in seen
    ]
    if not flagged:
        return None
    places = np.linspace(0, len(flagged) - 1, min(episodes, len(flagged))).astype(int)
    # A batch runs until its longest episode ends.
    tracks = sorted((flagged[place] for place in places), key=lambda track: len(track.rows))
    judged, imagined = [], []
    for at in tqdm(range(0, len(tracks), ENVS), "Judging recordings", unit="batch", delay=1):
        judged += _judged(world, corpus, tracks[at : at + ENVS])
        imagined += _replayed(world, corpus, tracks[at : at + ENVS], seed + at)
    return Paired([Outcome(success=bool(track.success)) for track in tracks], judged, imagined)


def _judged(world: Imagination, corpus: Corpus, tracks: Sequence[Track]) -> list[Outcome]:
    def seen(step: int) -> tuple[torch.Tensor, torch.Tensor]:
        rows = [track.rows[: step + 1][-1] for track in tracks]
        return torch.from_numpy(corpus.frames[rows]), torch.from_numpy(corpus.states[rows])

    outcomes = [Outcome() for _ in tracks]
    memories = world.begin([track.instruction for track in tracks], *seen(0))
    for step in range(1, max(len(track.rows) for track in tracks)):
        rewards, success, memories = world.judge(memories, *seen(step))
        for number, track in enumerate(tracks):
            if step < len(track.rows):
                outcomes[number].add(float(rewards[number]), bool(success[number]))
    return outcomes


def _replayed(
    world: Imagination, corpus: Corpus, tracks: Sequence[Track], seed: int
) -> list[Outcome]:
    view, count = corpus.view, len(tracks)
    recorded = np.array([len(track.rows) - 1 for track in tracks])
    lengths = recorded + np.clip(view.max_episode_steps - recorded, 0, GRACE_STEPS)
    firsts, outcomes = np.array([t.rows.start for t in tracks]), [Outcome() for _ in tracks]
    with world.envs(count, int(lengths.max())) as envs:
        envs.reset(seed=seed)
        for env, (track, row) in enumerate(zip(tracks, firsts, strict=True)):
            first = torch.tensor(corpus.frames[row]), torch.tensor(corpus.states[row])
            options = beginning(view, *first, track.instruction)
            envs.reset(seed=seed, options={**options, "reset_mask": np.arange(count) == env})
        playing = np.ones(count, np.bool_)
        for step in range(lengths.max()):
            actions = corpus.actions[firsts + np.minimum(step, recorded - 1)]
            _, rewards, terminated, _, infos = envs.step(actions)
            for env in np.flatnonzero(playing).tolist():
                outcomes[env].add(float(rewards[env]), bool(infos["is_success"][env]))
            playing &= ~terminated & (step + 1 < lengths)
    return outcomes
