"""`worldsim bc`."""

from argparse import Namespace

import torch

from worldsim.cli.labelled import choose_senses, deadline, read_labelled, world_view
from worldsim.cli.output import report
from worldsim.policy.cloning import clone
from worldsim.policy.network import PolicyNetwork
from worldsim.storage import check_output


def run(args: Namespace) -> None:
    check_output(args.out, args.overwrite, "policy")
    torch.manual_seed(args.seed)
    if args.init and (args.vision or args.text_encoder or args.chunk or args.modes):
        raise ValueError(
            "--init keeps that policy's design. "
            "Leave out --vision, --text-encoder, --chunk and --modes."
        )
    network = PolicyNetwork.load(args.init) if args.init else None
    corpus = read_labelled(args, network.view if network else args.world and world_view(args.world))
    policy = network or PolicyNetwork(
        corpus.view, choose_senses(args, corpus), args.chunk or 1, args.modes or 1
    )
    progress = clone(policy, corpus, deadline(args), args.updates, lambda _: policy.save(args.out))
    policy.save(args.out)
    episodes = policy.history[-1]["episodes"]
    report(
        args,
        {"policy": str(args.out), "episodes": episodes, "updates": progress.updates},
        f"Saved {args.out}, cloned from {episodes} episodes in {progress.updates} updates.",
    )
