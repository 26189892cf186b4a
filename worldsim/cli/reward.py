"""`worldsim reward`."""

from argparse import Namespace
from functools import partial
from pathlib import Path

import torch

from worldsim.cli.labelled import choose_senses, deadline, read_corpus, read_labelled, world_view
from worldsim.cli.output import report
from worldsim.data.corpus import Corpus
from worldsim.grounding.stored import BUILT_IN, Senses
from worldsim.model.starts import Starts
from worldsim.model.world import REWARD_FOLDER
from worldsim.rewards.learned import LearnedReward
from worldsim.rewards.recorded import RecordedReward, learn_recorded, recorded_rewards
from worldsim.rewards.steps import StepsReward, learn_steps
from worldsim.storage import SHIPPED, check_output, locate
from worldsim_client.backend import Floats


def run(args: Namespace) -> None:
    world = locate(args.world) if args.world else None
    if world and world.parent == SHIPPED:
        raise ValueError(f"The shipped world stays as it is. Copy {world} and name the copy.")
    view, out = (world_view(world), world / REWARD_FOLDER) if world else (None, args.out)
    if world and out.exists() and not args.overwrite:
        raise ValueError(f"{world} already has a reward. Pass --overwrite to replace it.")
    check_output(out, args.overwrite, "reward")
    torch.manual_seed(args.seed)
    if args.method == "recorded":
        corpus = read_corpus(args, view)
        recorded = recorded_rewards(args.data, corpus)
    else:
        corpus, recorded = read_labelled(args, view), None
    senses = choose_senses(args, corpus)
    updates = fit_reward(corpus, out, world, deadline(args), args.updates, senses, recorded)
    report(args, {"reward": str(out), "updates": updates}, f"Saved {out} after {updates} updates.")


def fit_reward(
    corpus: Corpus,
    out: Path,
    world: Path | None,
    deadline: float,
    updates: int | None = None,
    senses: Senses = BUILT_IN,
    recorded: Floats | None = None,
) -> int:
    """Learn the `recorded` reward of each row or, without those, the steps to success."""
    reward: LearnedReward
    if recorded is None:
        reward = StepsReward(corpus.view, senses)
        learn = partial(learn_steps, reward, corpus)
    else:
        reward = RecordedReward(corpus.view, senses)
        learn = partial(learn_recorded, reward, corpus, recorded)
    starts = Starts.of(corpus, corpus.tracks)

    def save(_: object) -> None:
        reward.save(out)
        if world:  # Its episodes should begin with tasks that the reward knows.
            starts.save(world)

    progress = learn(deadline, updates, save)
    save(progress)
    return progress.updates
