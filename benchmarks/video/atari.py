"""Atari from 50 videos of our own PPO, and no score. It needs `ale-py`."""

import json
from argparse import Namespace
from contextlib import closing
from pathlib import Path

import gymnasium
import numpy as np

from benchmarks.table import Table
from benchmarks.video.common import made
from worldsim.cli.envs import make_env, make_envs
from worldsim.policy.evaluation import in_turn, play
from worldsim.policy.policy import load_policy

SIZE, VIDEOS, GAMES, UP = 52, 50, 20, 1
LIMIT = {"max_episode_steps": 2100}  # Freeway's clock runs out just before.
REWARD_MINUTES = 3


def freeway(args: Namespace) -> Table:
    return _table(args, "Freeway", args.minutes or 5, {"Always pressing UP": UP})


def breakout(args: Namespace) -> Table:
    """With the recording and the reward, it takes an hour."""
    return _table(args, "Breakout", args.minutes or 25, {})


def _table(args: Namespace, game: str, minutes: float, constants: dict[str, int]) -> Table:
    env, work, limit = f"ale_py:ALE/{game}-v5", args.work / game, {"env-kwargs": json.dumps(LIMIT)}
    rl = {"env": env, "minutes": minutes, **limit}
    expert = made(work / "demonstrator", "rl", "new", size=SIZE, **rl)
    videos = made(
        work / "videos", "collect", env, "--no-actions", policy=expert, episodes=VIDEOS, **limit
    )
    seeing = {"vision": "motion", "size": SIZE, "minutes": REWARD_MINUTES}
    reward = made(work / "reward", "reward", videos, method="stg", **seeing)
    pupil = made(work / "pupil", "rl", "new", reward=reward, **rl)
    fixed = {"Random play": None, **constants}
    scores = {name: _blind(env, action, args.seed) for name, action in fixed.items()}
    scores |= {"The demonstrator": _scores(env, expert, args), "STG": _scores(env, pupil, args)}
    rows = [
        [name, f"{np.mean(each):.1f} ± {1.96 * np.std(each, ddof=1) / len(each) ** 0.5:.1f}"]
        for name, each in scores.items()
    ]
    note = f"{GAMES} unseen games, with 95% intervals. Each policy had {minutes:g} minutes of RL."
    return Table(game, ["Player", "Score"], rows, note)


def _scores(env: str, policy: Path, args: Namespace) -> list[float]:
    with closing(make_envs(env, GAMES, LIMIT)) as envs:
        outcomes = play(load_policy(policy), envs, in_turn((), GAMES), args.seed)
    return [outcome.total_reward for outcome in outcomes]


def _blind(name: str, action: int | None, first_seed: int) -> list[float]:
    """With no action, it plays at random."""
    env, scores = gymnasium.wrappers.RecordEpisodeStatistics(make_env(name, LIMIT)), []
    for seed in range(first_seed, first_seed + GAMES):
        _, info = env.reset(seed=seed)
        env.action_space.seed(seed)
        while "episode" not in info:
            info = env.step(env.action_space.sample() if action is None else action)[4]
        scores.append(info["episode"]["r"])
    return scores
