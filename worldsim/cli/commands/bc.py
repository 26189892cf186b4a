"""`worldsim bc`."""

from argparse import Namespace
from pathlib import Path

import torch

from worldsim.cli.labelled import choose_senses, deadline, read_labelled, world_view
from worldsim.cli.output import refuse_given, report
from worldsim.data.corpus import Corpus
from worldsim.grounding.backbone import LAYERS
from worldsim.grounding.stored import Senses
from worldsim.policy.cloning import clone
from worldsim.policy.network import PolicyNetwork
from worldsim.policy.own import OwnNetwork, import_model
from worldsim.policy.policy import load_policy
from worldsim.storage.formats import check_output

BUILT_IN = ("vision", "text_encoder", "goal")
BACKBONE, HEAD = ("lora", "layers"), ("chunk", "modes")


def run(args: Namespace) -> None:
    check_output(args.out, args.overwrite, "policy")
    torch.manual_seed(args.seed)
    _check_design(args)
    network = load_policy(args.init).network if args.init else None
    corpus = read_labelled(args, network.view if network else args.world and world_view(args.world))
    policy = network or _new_network(args, corpus)
    progress = clone(policy, corpus, deadline(args), args.updates, lambda _: policy.save(args.out))
    policy.save(args.out)
    episodes = policy.history[-1]["episodes"]
    report(
        args,
        {"policy": str(args.out), "episodes": episodes, "updates": progress.updates},
        f"Saved {args.out}, cloned from {episodes} episodes in {progress.updates} updates.",
    )


def _check_design(args: Namespace) -> None:
    idle: tuple[str, ...]
    if args.init:
        reason = "--init keeps that policy's design"
        idle = (*BUILT_IN, *BACKBONE, *HEAD, "backbone", "model")
    elif args.model:
        reason, idle = "--model brings its own design", (*BUILT_IN, *BACKBONE, *HEAD)
    elif args.backbone:
        reason, idle = "--backbone does the seeing and the reading", BUILT_IN
    elif args.goal:
        reason, idle = "--goal gives the task as a picture", ("text_encoder", *BACKBONE)
    else:
        reason, idle = "There is no --backbone", BACKBONE
    refuse_given(args, idle, reason)


def _new_network(args: Namespace, corpus: Corpus) -> PolicyNetwork:
    if args.model:
        return OwnNetwork(corpus.view, import_model(args.model))
    if args.backbone:
        folder = Path(args.backbone).expanduser()  # The policy must find it from anywhere.
        name = str(folder.resolve()) if folder.is_dir() else args.backbone
        senses = Senses("lora" if args.lora else "backbone", None, name, args.layers or LAYERS)
    else:
        senses = choose_senses(args, corpus, args.goal)
    return PolicyNetwork(corpus.view, senses, args.chunk or 1, args.modes or 1)
