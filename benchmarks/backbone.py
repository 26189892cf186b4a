"""What a pretrained backbone reaches on the tabletop, in the usual wording and in unseen wording.

    python -m benchmarks.backbone

Policies and scores are kept in the work folder, so a run that is stopped goes on where it was.
"""

import argparse
import json
import re
import time
from collections.abc import Callable, Iterator
from contextlib import closing
from functools import partial
from pathlib import Path
from typing import Any

import gymnasium as gym
import torch

from benchmarks.kept import kept, named
from benchmarks.table import Table
from worldsim.cli.demo.recipe import record_demonstrations
from worldsim.cli.envs import TABLETOP
from worldsim.data.corpus import load_corpus
from worldsim.grounding.stored import Senses
from worldsim.policy.cloning import clone
from worldsim.policy.evaluation import evaluate
from worldsim.policy.network import PolicyNetwork
from worldsim.policy.policy import load_policy
from worldsim.tabletop import FAMILIES
from worldsim_client.spaces import decode_instruction, encode_instruction

BACKBONE, ENCODER = "HuggingFaceTB/SmolVLM-256M-Instruct", "sentence-transformers/all-MiniLM-L6-v2"
ENVS = 48
DAY = 86_400  # Cloning ends by its count of updates, so a busy machine changes nothing.
# Every verb, colour and shape. None of the new words is in the tabletop's own instructions.
UNSEEN = {
    "push": "shove",
    "move": "bring",
    "slide": "nudge",
    "put": "place",
    "separate": "split",
    "point": "aim",
    "red": "crimson",
    "blue": "azure",
    "green": "emerald",
    "yellow": "golden",
    "moon": "crescent",
    "cube": "box",
    "star": "asterisk",
    "pentagon": "polygon",
}


def reword(text: str) -> str:
    return re.sub(r"\w+", lambda word: UNSEEN.get(word[0], word[0]), text)


def tabletop(unseen: bool) -> gym.Env[Any, Any]:
    def reworded(observation: dict[str, Any]) -> dict[str, Any]:
        text = reword(decode_instruction(observation["instruction"]))
        return observation | {"instruction": encode_instruction(text)}

    env = gym.make(TABLETOP)
    return gym.wrappers.TransformObservation(env, reworded, None) if unseen else env


def train(data: Path, senses: Senses, updates: int | None, out: Path) -> dict[str, Any]:
    torch.manual_seed(0)
    corpus = load_corpus([data])
    network = PolicyNetwork(corpus.view, senses)
    progress = clone(network, corpus, time.monotonic() + DAY, updates)
    network.save(out / "policy")
    return {"updates": progress.updates}


def score(policy: Path, unseen: bool, episodes: int, out: Path) -> dict[str, Any]:
    makers = [partial(tabletop, unseen)] * min(ENVS, episodes)
    with closing(gym.vector.SyncVectorEnv(makers)) as envs:
        return evaluate(load_policy(policy), envs, episodes, 0, FAMILIES)


def measured(folder: Path, work: Callable[[Path], dict[str, Any]]) -> dict[str, Any]:
    """The work's result, with the processor's time for it."""

    def fill(out: Path) -> None:
        started = time.process_time()
        result = work(out) | {"seconds": time.process_time() - started}
        (out / "result.json").write_text(json.dumps(result))

    return dict(json.loads((kept(folder, fill) / "result.json").read_text()))


def rows(args: argparse.Namespace) -> Iterator[list[str]]:
    data = kept(args.work / "demonstrations", lambda out: record_demonstrations(out / "data"))
    designs = {
        "Built in": (Senses(), None, args.episodes),
        "Built in, with a text encoder": (Senses(text_encoder=ENCODER), None, args.episodes),
        "Frozen backbone": (Senses("backbone", None, args.backbone), None, args.backbone_episodes),
    }
    if args.lora_updates:
        senses = Senses("lora", None, args.backbone)
        designs["Backbone with LoRA"] = (senses, args.lora_updates, args.backbone_episodes)
    for title, (senses, updates, episodes) in designs.items():
        folder = named(args.work, "cloned", senses, updates)
        cloning = measured(folder, partial(train, data / "data", senses, updates))
        scores = [
            measured(
                named(args.work, "score", folder.name, unseen and UNSEEN, episodes),
                partial(score, folder / "policy", unseen, episodes),
            )
            for unseen in (False, True)
        ]
        yield [
            title,
            f"{cloning['updates']:,}",
            f"{cloning['seconds']:.0f}",
            str(episodes),
            *("{:.2f} ({:.2f} to {:.2f})".format(s["success"], *s["interval"]) for s in scores),
        ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--backbone", default=BACKBONE)
    parser.add_argument("--episodes", type=int, default=600, help="for the built-in policies")
    parser.add_argument("--backbone-episodes", type=int, default=48, help="each takes seconds")
    parser.add_argument("--lora-updates", type=int, help="also clone with LoRA, for this many")
    parser.add_argument("--work", type=Path, default=Path("build/benchmarks"))
    args = parser.parse_args()
    header = ["Policy", "Updates", "Core-seconds", "Episodes", "Usual wording", "Unseen wording"]
    note = (
        f"True success with its 95% interval, from 100 demonstrations. Backbone: {args.backbone}."
    )
    print(Table("A pretrained backbone", header, list(rows(args)), note).markdown())


if __name__ == "__main__":
    main()
