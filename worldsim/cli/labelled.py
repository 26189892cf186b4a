"""What `bc` and `reward` share: reading labelled episodes, and saying how they were taken."""

import time
from argparse import Namespace
from pathlib import Path

from worldsim.cli.output import say
from worldsim.data.corpus import Corpus, load_corpus
from worldsim.data.view import View
from worldsim.grounding.lessons import choose_vision
from worldsim.grounding.stored import Senses
from worldsim.storage.formats import SHIPPED, locate, read_manifest, reading
from worldsim.training.loop import LEAST_SHARE

SAVING = 1.5  # Seconds.


def world_view(world: str | Path) -> View:
    folder = locate(world)
    manifest = read_manifest(folder, "world")
    with reading(folder / "world.json"):
        return View.from_json(manifest["view"])


def own_world(world: str) -> Path:
    """The folder of a world that may be changed."""
    if (folder := locate(world)).parent == SHIPPED:
        raise ValueError(f"The shipped world stays as it is. Copy {folder} and name the copy.")
    return folder


def read_corpus(args: Namespace, view: View | None) -> Corpus:
    return load_corpus(args.data, view, size=args.size, fps=args.fps)


def read_labelled(args: Namespace, view: View | None) -> Corpus:
    corpus = read_corpus(args, view).labelled()
    if unflagged := {track.fingerprint for track in corpus.tracks if track.success is None}:
        say(
            f"{len(unflagged)} episodes have no success flag. Each is taken as a demonstration "
            "that succeeds in its last frame."
        )
    return corpus


def choose_senses(args: Namespace, corpus: Corpus, goal: bool = False) -> Senses:
    senses = Senses(args.vision or choose_vision(corpus, goal), args.text_encoder, goal=goal)
    if goal and senses.vision in ("poses", "motion"):
        raise ValueError(f"`{senses.vision}` takes no picture as a task. Leave out --vision.")
    say(f"It sees by {senses.vision}.")
    if not (goal or args.text_encoder) and len({t.instruction for t in corpus.tracks}) > 1:
        say("It will know only the words in these instructions. For others, add --text-encoder.")
    return senses


def deadline(args: Namespace) -> float:
    """When training must end, on the monotonic clock. Ask once the data has been read."""
    budget = 60 * args.minutes
    return float(max(args.started + budget - SAVING, time.monotonic() + LEAST_SHARE * budget))
