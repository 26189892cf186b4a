"""`worldsim reward`."""

from argparse import Namespace
from pathlib import Path

import torch

from worldsim.cli import video_rewards
from worldsim.cli.labelled import (
    choose_senses,
    deadline,
    own_world,
    read_corpus,
    read_labelled,
    world_view,
)
from worldsim.cli.output import report
from worldsim.data.view import View
from worldsim.model.world import REWARD_FOLDER
from worldsim.policy.network import PolicyNetwork
from worldsim.rewards.fitting import fit_reward
from worldsim.rewards.learned import LearnedReward
from worldsim.rewards.recorded import RecordedReward, recorded_rewards
from worldsim.rewards.steps import CopiedStepsReward, StepsReward
from worldsim.storage.formats import check_output


def run(args: Namespace) -> None:
    world = own_world(args.world) if args.world else None
    view, out = (world_view(world), world / REWARD_FOLDER) if world else (None, args.out)
    if world and out.exists() and not args.overwrite:
        raise ValueError(f"{world} already has a reward. Pass --overwrite to replace it.")
    check_output(out, args.overwrite, "reward")
    torch.manual_seed(args.seed)
    if args.show and args.method != "tcn":
        raise ValueError("--show goes with --method tcn.")
    policy = PolicyNetwork.load(args.policy) if args.policy else None
    if policy and (args.method != "steps" or args.vision or args.text_encoder):
        raise ValueError(
            "--policy gives the network. Leave out --method, --vision and the encoder."
        )
    if policy and view:
        policy.check_fits(view)
    view = policy.view if policy else view
    if args.method in video_rewards.METHODS:
        updates = video_rewards.fit_video_reward(args, view, out, world)
    else:
        updates = _fit_from_labels(args, view, policy, out, world)
    report(args, {"reward": str(out), "updates": updates}, f"Saved {out} after {updates} updates.")


def _fit_from_labels(
    args: Namespace, view: View | None, policy: PolicyNetwork | None, out: Path, world: Path | None
) -> int:
    if args.method == "recorded":
        corpus = read_corpus(args, view)
        recorded = recorded_rewards(args.data, corpus)
    else:
        corpus, recorded = read_labelled(args, view), None
    reward: LearnedReward
    if policy:
        reward = CopiedStepsReward.of(policy)
    else:
        kind = StepsReward if recorded is None else RecordedReward
        reward = kind(corpus.view, choose_senses(args, corpus))
    return fit_reward(reward, corpus, out, world, deadline(args), args.updates, recorded)
