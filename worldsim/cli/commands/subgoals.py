"""`worldsim subgoals`."""

import shutil
import time
from argparse import Namespace
from dataclasses import replace

import torch

from worldsim.cli.labelled import deadline, world_view
from worldsim.cli.output import report
from worldsim.data.corpus import load_corpus
from worldsim.grounding.lessons import choose_vision
from worldsim.grounding.stored import Senses
from worldsim.imitation import captions
from worldsim.imitation.subgoals import WORLD_FOLDER
from worldsim.model.world import WORDS_FOLDER, World
from worldsim.policy.cloning import clone
from worldsim.policy.network import PolicyNetwork
from worldsim.rewards.watching import blind
from worldsim.storage.formats import check_output, locate, replacing
from worldsim_client.clips import NO_WORDS


def run(args: Namespace) -> None:
    check_output(args.out, args.overwrite, "policy")
    view, world = world_view(args.world), locate(args.world)
    if not (world / WORDS_FOLDER).exists():
        raise ValueError(NO_WORDS)
    torch.manual_seed(args.seed)
    play = load_corpus(args.data, view)
    # A controller learns as much from a failure, or from what follows a success.
    play = replace(play, tracks=[replace(track, goal_row=track.rows[-1]) for track in play.tracks])
    controller = PolicyNetwork(view, Senses(choose_vision(play, True), ahead=args.ahead))
    watcher = None
    if args.videos:
        videos = blind(load_corpus(args.videos))
        watcher = captions.Captions(videos.view, Senses(choose_vision(videos, True)))
        halfway = (time.monotonic() + deadline(args)) / 2
        captions.learn_captions(watcher, videos, halfway, args.updates)
    progress = clone(controller, play, deadline(args), args.updates)
    controller.history[-1]["stage"] = "subgoals"
    with replacing(args.out, "policy") as staged:
        controller.save(staged)
        World.load(world).save(staged / WORLD_FOLDER)
        shutil.copytree(world / WORDS_FOLDER, staged / WORLD_FOLDER / WORDS_FOLDER)
        if watcher:
            watcher.save(staged / captions.FOLDER)
    text = f"Saved {args.out}, whose controller had {progress.updates} updates."
    report(args, {"policy": str(args.out), "updates": progress.updates}, text)
