"""`worldsim train`."""

import time
from argparse import Namespace
from dataclasses import asdict, fields, replace
from pathlib import Path

from accelerate import PartialState

from worldsim.cli.output import report
from worldsim.data.corpus import load_corpus
from worldsim.data.formats import open_dataset
from worldsim.grounding.lessons import choose_vision
from worldsim.grounding.stored import Senses
from worldsim.model.mixture import of_source
from worldsim.model.train import DEFAULT_MINUTES, TrainOptions, train_world
from worldsim.model.world import WORDS_FOLDER, World
from worldsim.words.teaching import fit_words

WORDS_SHARE = 0.08  # Of the minutes.
SKIMMED = 16  # Episodes of each dataset, to learn whether it has instructions.


def run(args: Namespace) -> None:
    options = TrainOptions(
        **{field.name: getattr(args, field.name) for field in fields(TrainOptions)}
    )
    with_words = not (args.updates or args.init) and any(map(_has_instructions, args.data))
    if with_words and (args.minutes or not args.resume):
        options = replace(options, minutes=(1 - WORDS_SHARE) * (args.minutes or DEFAULT_MINUTES))
    world = train_world(args.data, args.out, options, args.started)
    if not PartialState().is_main_process:
        return
    if with_words and PartialState().num_processes == 1:
        _add_words(args, world)
    takes_words = (args.out / WORDS_FOLDER).exists()
    report(
        args,
        {
            "world": str(args.out),
            "steps": world.steps,
            "words": takes_words,
            **asdict(world.training),
        },
        f"Saved {args.out} after {world.training.updates} updates. Denoising steps: {world.steps}. "
        f"Check it with: worldsim audit {args.out} --data {args.data[0]} --out audit",
    )


def _has_instructions(path: Path) -> bool:
    dataset = open_dataset(path)
    some = range(0, len(dataset), 1 + len(dataset) // SKIMMED)
    return any(dataset.skim(index).instruction for index in some)


def _add_words(args: Namespace, world: World) -> None:
    """From the episodes of the world's own robot that it was trained on."""
    if world.training.planned_updates or not world.training.minutes:
        return
    deadline = time.monotonic() + 60 * world.training.minutes * WORDS_SHARE
    corpus = load_corpus(args.data, world.view, mixed=True)
    tracks = of_source(corpus, corpus.worded(), corpus.main_source)
    if tracks := [track for track in tracks if track.fingerprint in world.seen]:
        corpus = replace(corpus, tracks=tracks, states=corpus.states[:, : world.view.state_dim])
        fit_words(args.out, corpus, Senses(choose_vision(corpus)), deadline)
