"""`worldsim hindsight`."""

import tempfile
from argparse import Namespace
from contextlib import closing
from itertools import islice
from pathlib import Path

import torch
from tqdm import tqdm

from worldsim.cli.actors import record
from worldsim.cli.envs import IMAGINED, make_env, make_envs, sampling
from worldsim.cli.labelled import deadline, world_view
from worldsim.cli.output import report, say
from worldsim.data.corpus import load_corpus
from worldsim.data.store import StoreWriter
from worldsim.grounding.stored import Senses
from worldsim.imitation.hindsight import chains
from worldsim.imitation.inverse import InverseDynamics, learn_inverse
from worldsim.imitation.labelling import dataset_info
from worldsim.model.world import WORDS_FOLDER
from worldsim.storage.formats import check_output, locate, replacing
from worldsim.words.network import Words
from worldsim_client.clips import NO_WORDS
from worldsim_client.episodes import NO_TIME_LIMIT

ENVS, PLAY_FRAMES = 64, 3000


def run(args: Namespace) -> None:
    check_output(args.out, args.overwrite, "dataset")
    view, taught = world_view(args.world), locate(args.world) / WORDS_FOLDER
    if not taught.exists():
        raise ValueError(NO_WORDS)
    words = Words.load(taught)
    torch.manual_seed(args.seed)
    how = {"world": args.world, "terminate_on_success": False, **sampling(args)}
    with replacing(args.out, "dataset") as new, StoreWriter(new, dataset_info(view)) as writer:
        inverse = InverseDynamics(view, Senses(words.senses.vision))
        with tempfile.TemporaryDirectory() as folder:
            if not (data := args.data):
                say("Imagining play, to learn which action causes what.")
                data = [Path(folder, "play")]
                with closing(make_env(IMAGINED, how)) as env:
                    record(env, "play", 0.2, args.seed, out=data[0], frames=PLAY_FRAMES)
            learn_inverse(inverse, load_corpus(data, view), deadline(args), args.updates)
        how |= {"action_mode": "language", "max_episode_steps": NO_TIME_LIMIT}
        with closing(make_envs(IMAGINED, min(ENVS, args.episodes), how)) as envs:
            made = chains(envs, words.examples, args.commands, inverse, args.seed)
            for episode in tqdm(islice(made, args.episodes), "Imagining", args.episodes):
                writer.add(episode)
    text = f"Imagined {args.episodes} episodes. Clone them with: worldsim bc {args.out} --goal"
    report(args, {"dataset": str(args.out), "episodes": args.episodes}, text)
