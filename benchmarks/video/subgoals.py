"""Following the plans that the world draws, from words or from another body's video."""

from argparse import Namespace
from pathlib import Path
from typing import Any

import gymnasium
import numpy as np
from PIL import Image, ImageDraw

from benchmarks import kept
from benchmarks.table import Table
from benchmarks.video.common import (
    UNHURRIED,
    VIDEO_SEED,
    made,
    success,
    success_as_shown,
)
from worldsim.cli.envs import TABLETOP, make_env
from worldsim.data.collect import collect
from worldsim.imitation import captions
from worldsim.imitation.subgoals import Sketcher
from worldsim.policy.policy import Policy, load_policy
from worldsim.tabletop import OracleActor
from worldsim.tabletop.shapes import BLOCKS, TABLE

FAMILIES = ["block_to_block", "block_to_place"]
PAPER, HAND = (235, 225, 200), (150, 95, 70)
INKS = [(130, 40, 160), (20, 20, 30), (0, 170, 190), (250, 120, 20)]
ZOOM = 4


class OtherBody(gymnasium.ObservationWrapper):
    """The tabletop on paper, with blocks of other colours, and a hand."""

    def observation(self, observation: Any) -> Any:
        scene = self.env.unwrapped.scene
        picture = Image.new("RGB", (ZOOM * TABLE, ZOOM * TABLE), PAPER)
        pen = ImageDraw.Draw(picture)

        def point(place: complex) -> tuple[float, float]:
            return ZOOM * place.real, ZOOM * place.imag

        for finger in (-2.5 + 4j, 5j, 2.5 + 4j, -4 + 1j):
            pen.line([point(scene.pusher), point(scene.pusher + finger)], HAND, ZOOM * 3 // 2)
        pen.circle(point(scene.pusher), 2 * ZOOM, HAND)
        for block, ink, place, angle in zip(BLOCKS, INKS, scene.blocks, scene.angles, strict=True):
            for part in block.parts:
                pen.polygon([point(place + corner * np.exp(1j * angle)) for corner in part], ink)
        return observation | {"pixels": np.asarray(picture.reduce(ZOOM))}


class Shuffled:
    """Gives each episode a plan that was drawn for another, at random."""

    def __init__(self, planner: Sketcher) -> None:
        self._planner, self._random, self._drawn = planner, np.random.default_rng(0), []

    def draw(self, *request: Any) -> list[Any]:
        self._drawn += (clips := self._planner.draw(*request))
        return [self._drawn[k] for k in self._random.integers(len(self._drawn), size=len(clips))]


def other_videos(out: Path, families: list[str], count: int, seed: int, **how: Any) -> Path:
    env = OtherBody(make_env(TABLETOP, {"family": families}))
    return kept.kept(
        out,
        lambda to: collect(
            env, OracleActor(env), to, episodes=count, seed=seed, actions=False, **how
        ),
    )


def table(args: Namespace) -> Table:
    seen = other_videos(args.work / "other-body", FAMILIES, 1500, VIDEO_SEED)
    play_data = kept.play(args.work, episodes=200)
    folder = made(
        args.work / "subgoals",
        "subgoals",
        play_data,
        world="tabletop",
        videos=seen,
        minutes=UNHURRIED,
    )
    policy = load_policy(folder)
    shuffled = Policy(policy.network, planner=Shuffled(policy.planner))
    half = Namespace(**vars(args) | {"episodes": args.episodes // len(FAMILIES)})
    rows = [
        ["Words", *(success(half, policy, [family]) for family in FAMILIES)],
        ["Another body's video", *(_watched(half, policy, folder, each) for each in FAMILIES)],
        ["Shuffled subgoals", *(success(half, shuffled, [family]) for family in FAMILIES)],
    ]
    return Table("Subgoals", ["The plan is from", *FAMILIES], rows)


def _watched(args: Namespace, policy: Policy, folder: Path, family: str) -> str:
    seed = kept.UNSEEN_SEED + args.seed
    name = f"other-body-{family}-{args.episodes}-{args.seed}"
    shown = other_videos(args.work / name, [family], args.episodes, seed, labels=False)
    said = captions.Captions.load(folder / captions.FOLDER).describe(shown)
    return success_as_shown(args, policy, family, seed, said)
