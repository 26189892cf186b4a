"""`worldsim words`."""

from argparse import Namespace

import torch

from worldsim.cli.labelled import choose_senses, deadline, own_world, read_labelled, world_view
from worldsim.cli.output import report
from worldsim.model.world import WORDS_FOLDER
from worldsim.storage.formats import check_output
from worldsim.words.teaching import fit_words


def run(args: Namespace) -> None:
    folder, view = own_world(args.world), world_view(args.world)
    check_output(folder / WORDS_FOLDER, args.overwrite, "words")
    torch.manual_seed(args.seed)
    if not (corpus := read_labelled(args, view)).worded():
        raise ValueError("No episode here has an instruction and succeeded. Add some that do.")
    updates = fit_words(folder, corpus, choose_senses(args, corpus), deadline(args), args.updates)
    text = f"{args.world} takes words, after {updates} updates. Try: worldsim rollout --say TEXT"
    report(args, {"world": str(folder), "updates": updates}, text)
