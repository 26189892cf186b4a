"""RL from nothing, in imagination, for rewards that were learned from video."""

import math
import shutil
from argparse import Namespace
from functools import partial
from pathlib import Path

import torch

from benchmarks.commands import worldsim
from benchmarks.kept import UNSEEN_SEED, kept
from benchmarks.table import Table
from benchmarks.video.common import UNHURRIED, made, success, success_as_shown, videos
from benchmarks.video.embedding import plot_embedding
from worldsim.cli.actors import record
from worldsim.cli.envs import TABLETOP, make_env
from worldsim.data.collect import collect
from worldsim.data.corpus import load_corpus
from worldsim.grounding.stored import BUILT_IN
from worldsim.model.world import REWARD_FOLDER
from worldsim.policy.policy import Policy, load_policy
from worldsim.rewards.state_to_go import StateToGo, learn_state_to_go
from worldsim.storage.formats import locate
from worldsim.tabletop import FAMILIES, OracleActor
from worldsim.tabletop.oracle import as_action, push_towards
from worldsim_client.backend import Floats

TASK, VIDEOS = "block_to_block", 500
UPDATES = 750  # Of PPO: about 75,000 imagined steps.
PLACING, SHOWN_SEEDS = "block_to_place", (7, 8)
HEADER = ["Reward", "Success (95% interval)"]


def rewarded(out: Path, data: Path, **options: object) -> Path:
    """The shipped world, with this reward in the place of its own."""

    def fill(world: Path) -> None:
        shutil.copytree(locate("tabletop"), world, dirs_exist_ok=True)
        worldsim("reward", data, "--overwrite", world=world, minutes=UNHURRIED, **options)

    return kept(out, fill)


def taught(world: Path, updates: int = UPDATES) -> Policy:
    out = world.with_name(f"{world.name}-policy")
    return load_policy(made(out, "rl", "new", world=world, updates=updates, minutes=UNHURRIED))


def state_to_go(args: Namespace) -> Table:
    world = rewarded(args.work / "stg", videos(args, VIDEOS, TASK), method="stg")
    unseen = kept(
        args.work / "unseen",
        lambda out: record(
            make_env(TABLETOP, {"family": TASK}), "oracle", 0, UNSEEN_SEED, out=out, episodes=4
        ),
    )
    plot_embedding(StateToGo.load(world / REWARD_FOLDER), unseen, args.work / "stg-embedding.svg")
    return Table(
        f"STG on {TASK}", HEADER, [["As by default", success(args, taught(world), [TASK])]]
    )


def state_to_go_parts(args: Namespace) -> Table:
    data = videos(args, VIDEOS, TASK)
    whole = rewarded(args.work / "stg", data, method="stg")

    def variant(name: str, distance: bool = True, **weights: float) -> list[str]:
        def fill(world: Path) -> None:
            shutil.copytree(whole, world, dirs_exist_ok=True)
            reward = StateToGo.load(whole / REWARD_FOLDER)
            if not distance:
                torch.manual_seed(0)
                reward = StateToGo(reward.view, BUILT_IN)
                learn_state_to_go(reward, load_corpus([data]), math.inf, distance=0)
            reward.weights |= weights
            reward.save(world / REWARD_FOLDER)

        world = kept(args.work / f"stg-{name.replace(' ', '-').lower()}", fill)
        return [name, success(args, taught(world), [TASK])]

    rows = [
        variant("No critic", critic=0),
        variant("No progression reward", progression=0),
        variant("Nor temporal distance", distance=False, progression=0),
    ]
    return Table("The parts of STG", HEADER, rows)


def state_to_go_tasks(args: Namespace) -> Table:
    policy = taught(
        rewarded(args.work / "stg-tasks", videos(args, 2000), method="stg"), 2 * UPDATES
    )
    few = Namespace(**vars(args) | {"episodes": args.episodes // len(FAMILIES)})
    rows = [[family, success(few, policy, [family])] for family in FAMILIES]
    return Table("One STG for every task", ["Family", HEADER[1]], rows)


class Centring(OracleActor):
    """The oracle stops at the edge of a place, so its video would not show where that is."""

    def act(self, observation: object) -> Floats:
        task, scene = self._env.unwrapped.task, self._env.unwrapped.scene
        there = abs(scene.blocks[task.block] - task.goal(scene)) < 2
        return as_action(0j if there else push_towards(scene, task.block, task.goal(scene)))


def time_contrastive(args: Namespace) -> Table:
    env = make_env(TABLETOP, {"family": PLACING, "terminate_on_success": False})
    rows = []
    for seed in SHOWN_SEEDS:
        film = partial(
            collect, env, Centring(env), episodes=1, seed=seed, actions=False, labels=False
        )
        shown = kept(args.work / f"shown-{seed}", film)
        world = rewarded(args.work / f"tcn-{seed}", videos(args, 2000), method="tcn", show=shown)
        rows.append(
            [f"From video {seed}", success_as_shown(args, taught(world), PLACING, seed, [""])]
        )
    return Table("TCN", HEADER, rows)
