"""`worldsim words`."""

from argparse import Namespace
from pathlib import Path

import torch

from worldsim.cli.labelled import choose_senses, deadline, own_world, read_labelled, world_view
from worldsim.cli.output import report
from worldsim.data.corpus import Corpus
from worldsim.grounding.stored import Senses
from worldsim.model.world import WORDS_FOLDER, World
from worldsim.storage import check_output
from worldsim.words.network import Words
from worldsim.words.teaching import teach


def run(args: Namespace) -> None:
    folder, view = own_world(args.world), world_view(args.world)
    check_output(folder / WORDS_FOLDER, args.overwrite, "words")
    torch.manual_seed(args.seed)
    if not (corpus := read_labelled(args, view)).worded():
        raise ValueError("No episode here has an instruction and succeeded. Add some that do.")
    updates = fit_words(folder, corpus, choose_senses(args, corpus), deadline(args), args.updates)
    text = f"{args.world} takes words, after {updates} updates. Try: worldsim rollout --say TEXT"
    report(args, {"world": str(folder), "updates": updates}, text)


def fit_words(
    world: Path, corpus: Corpus, senses: Senses, deadline: float, updates: int | None = None
) -> int:
    """Train and save a world's words."""
    sampler, out = World.load(world).sampler, world / WORDS_FOLDER
    words = Words(corpus.view, senses, sampler.dynamics.controls)
    progress = teach(words, sampler, corpus, deadline, updates, lambda _: words.save(out))
    words.save(out)
    return progress.updates
