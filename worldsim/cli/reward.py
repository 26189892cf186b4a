"""`worldsim reward`."""

from argparse import Namespace
from pathlib import Path

import torch

from worldsim.cli.labelled import deadline, read_labelled, world_view
from worldsim.cli.output import report
from worldsim.data.corpus import Corpus
from worldsim.model.starts import Starts
from worldsim.model.world import REWARD_FOLDER
from worldsim.rewards.steps import StepsReward, learn_reward
from worldsim.storage import SHIPPED, check_output, locate


def run(args: Namespace) -> None:
    world = locate(args.world) if args.world else None
    if world and world.parent == SHIPPED:
        raise ValueError(f"The shipped world stays as it is. Copy {world} and name the copy.")
    view, out = (world_view(world), world / REWARD_FOLDER) if world else (None, args.out)
    if world and out.exists() and not args.overwrite:
        raise ValueError(f"{world} already has a reward. Pass --overwrite to replace it.")
    check_output(out, args.overwrite, "reward")
    torch.manual_seed(args.seed)
    updates = fit_reward(read_labelled(args, view), out, world, deadline(args), args.updates)
    report(args, {"reward": str(out), "updates": updates}, f"Saved {out} after {updates} updates.")


def fit_reward(
    corpus: Corpus, out: Path, world: Path | None, deadline: float, updates: int | None = None
) -> int:
    reward, starts = StepsReward(corpus.view), Starts.of(corpus, corpus.tracks)

    def save(_: object) -> None:
        reward.save(out)
        if world:  # Its episodes should begin with tasks that the reward knows.
            starts.save(world)

    progress = learn_reward(reward, corpus, deadline, updates, save)
    save(progress)
    return progress.updates
