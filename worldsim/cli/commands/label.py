"""`worldsim label`."""

from argparse import Namespace
from dataclasses import replace

import torch
from tqdm import tqdm

from worldsim.cli.labelled import deadline, read_corpus
from worldsim.cli.output import report, say
from worldsim.data.formats import open_dataset
from worldsim.data.store import StoreWriter
from worldsim.grounding.lessons import choose_vision
from worldsim.grounding.stored import Senses
from worldsim.imitation.inverse import InverseDynamics, check_actions, explained, learn_inverse
from worldsim.imitation.labelling import dataset_info, labelled
from worldsim.rewards.watching import blind, load_videos
from worldsim.storage.formats import check_output, replacing

POOR = 0.8


def run(args: Namespace) -> None:
    check_output(args.out, args.overwrite, "dataset")
    torch.manual_seed(args.seed)
    if any(args.out.resolve() == path.resolve() for path in (args.videos, *args.data)):
        raise ValueError(f"{args.out} is also an input. Choose another --out.")
    corpus = read_corpus(args, None)
    check_actions(corpus)
    if not open_dataset(args.videos).info.state_dim:
        corpus = blind(corpus)
    videos = load_videos([args.videos], corpus.view)
    if videos.view.state_dim != corpus.view.state_dim and corpus.view.state_dim:
        raise ValueError(
            f"{args.videos} has {videos.view.state_dim} state values, but the recordings have "
            f"{corpus.view.state_dim}. Use recordings of the same robot."
        )
    view = replace(corpus.view, state_dim=videos.view.state_dim)
    with replacing(args.out, "dataset") as new, StoreWriter(new, dataset_info(view)) as writer:
        model = InverseDynamics(corpus.view, Senses(choose_vision(corpus, by_goal=True)))
        taught, held_out = corpus.split()
        learn_inverse(model, replace(corpus, tracks=taught), deadline(args), args.updates)
        score = explained(model, corpus, held_out)
        for episode in tqdm(
            labelled(model, videos),
            "Labelling",
            len(open_dataset(args.videos)),
            delay=1,
            mininterval=2,
        ):
            writer.add(episode)
        count = writer.count
    text = f"Labelled {count} episodes in {args.out}."
    if score is not None:
        text += f" On held-out recordings, R² is {score:.3f}."
        if score < POOR:
            say("These labels are poor. Give more recordings or --minutes, or a lower --fps.")
    report(args, {"dataset": str(args.out), "episodes": count, "r2": score}, text)
