"""One block into one corner, from a fresh policy that is paid only for success."""

from argparse import Namespace
from typing import Any

import gymnasium
import numpy as np

from benchmarks.commands import worldsim
from benchmarks.kept import kept
from benchmarks.table import Table
from worldsim.cli.envs import RL_ENVS
from worldsim.policy.ppo import Settings
from worldsim.tabletop import TabletopEnv
from worldsim.tabletop.tasks import draw_start

CORNER = "benchmarks.exploration.corner:Corner-v0"
STEPS, EPISODES, UNHURRIED = 250_000, 300, 120
BLOCK, PLACE, WORDS = 0, -1 - 1j, "push the red moon to the top left corner"


class CornerEnv(TabletopEnv):
    """The tabletop's own starts and rule of success, for one of its tasks."""

    def _draw(self, family: str) -> tuple[Any, str]:
        return draw_start(family, BLOCK, BLOCK + 1, PLACE, False, self.np_random), WORDS


gymnasium.register(
    "Corner-v0", CornerEnv, max_episode_steps=60, kwargs={"family": "block_to_place"}
)


def updates_for(steps: int) -> int:
    return steps // (RL_ENVS * Settings.segment) * Settings.epochs * Settings.minibatches


def success(args: Namespace, bonus: str, seed: int) -> float:
    options = {"bonus": None if bonus == "none" else bonus, "updates": updates_for(STEPS)}
    policy = kept(
        args.work / f"corner-{bonus}-{seed}",
        lambda out: worldsim(
            "rl", "new", env=CORNER, minutes=UNHURRIED, seed=seed, out=out, **options
        ),
    )
    return worldsim("eval", policy, env=CORNER, episodes=EPISODES)["success"]


def table(args: Namespace) -> Table:
    rows = []
    for bonus in args.methods or ("none", "ucb"):
        shares = [success(args, bonus, seed) for seed in args.seeds]
        rows.append([bonus, f"{np.mean(shares):.2f}", ", ".join(f"{s:.2f}" for s in shares)])
    return Table(f"The corner after {STEPS:,} steps", ["Bonus", "Success", "By seed"], rows)
