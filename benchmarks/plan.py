"""How often planning brings a block to where a picture in another style shows it."""

import argparse
import cmath
import math
from collections.abc import Callable, Iterator
from contextlib import closing
from dataclasses import replace
from typing import Any

import numpy as np
from PIL import Image, ImageDraw, ImageFilter

from benchmarks.table import Table
from worldsim.cli.arguments.common import COUNT
from worldsim.cli.arguments.planning import add_planner
from worldsim.cli.commands.plan import ENDLESS
from worldsim.cli.envs import IMAGINED, TABLETOP, make_env, make_envs
from worldsim.data.actors import RandomActor, SmoothRandomActor
from worldsim.estimates import share
from worldsim.imitation.correspondence import Features
from worldsim.imitation.planning import Planner
from worldsim.tabletop.physics import Scene
from worldsim.tabletop.shapes import BLOCKS, TABLE
from worldsim.tabletop.tasks import MARGIN, clearance
from worldsim_client.backend import Pixels

SHORTEST_MOVE, FREE, REACHED, STEPS = 12, 11, 6, 60
ZOOM = 5
SIDE = ZOOM * TABLE

# Acts in an env, from its first observation, a goal picture and a seed. Yields after each step.
Way = Callable[[Any, Any, Pixels, int], Iterator[Any]]


def move_one(scene: Scene, rng: np.random.Generator) -> tuple[int, Scene]:
    """A block, and the scene with that block at a free place."""
    while True:
        block = int(rng.integers(len(BLOCKS)))
        place = complex(*rng.uniform(MARGIN, TABLE - MARGIN, 2))
        is_free = clearance(scene, block, place) >= FREE
        if is_free and abs(place - scene.blocks[block]) >= SHORTEST_MOVE:
            places = [place if k == block else old for k, old in enumerate(scene.blocks)]
            return block, replace(scene, blocks=places)


def restyle(scene: Scene, rng: np.random.Generator) -> Pixels:
    """The blocks in other shades, with outlines and shadows, on a patterned cloth of any colour."""
    picture = _cloth(rng)
    shapes = [Image.new("L", picture.size) for _ in BLOCKS]
    for shape, block, place, angle in zip(shapes, BLOCKS, scene.blocks, scene.angles, strict=True):
        for part in block.parts:
            corners = [ZOOM * (place + corner * cmath.rect(1, angle)) for corner in part]
            ImageDraw.Draw(shape).polygon([(c.real, c.imag) for c in corners], fill=255)
    fall = tuple(rng.integers(-ZOOM, ZOOM + 1, 2).tolist())
    ink = (20, 20, 20) if rng.random() < 0.5 else (245, 245, 245)
    for shape in shapes:
        shadow = shape.point(lambda value: value // 2).filter(ImageFilter.GaussianBlur(ZOOM / 2))
        picture.paste((0, 0, 0), fall, shadow)
    for shape, block in zip(shapes, BLOCKS, strict=True):
        shade = np.multiply(block.rgb, rng.uniform(0.75, 1.15)) + rng.uniform(-30, 30, 3)
        picture.paste(ink, mask=shape.filter(ImageFilter.MaxFilter(5)))
        picture.paste(tuple(shade.clip(0, 255).astype(int).tolist()), mask=shape)
    return np.asarray(picture)


def _cloth(rng: np.random.Generator) -> Image.Image:
    y, x = np.mgrid[:SIDE, :SIDE] / ZOOM
    waves = (x + 1j * y) * cmath.rect(math.tau / rng.uniform(5, 16), rng.uniform(0, math.tau))
    grain = np.sin(waves.real + 2 * np.sin(waves.imag / 3))
    checks = np.sign(np.sin(waves.real) * np.sin(waves.imag))
    blotches = Image.fromarray(rng.normal(0, 0.7, (12, 12)).astype(np.float32)).resize(x.shape)
    pattern = (grain, checks, np.asarray(blotches))[rng.integers(3)]
    cloth = rng.uniform(50, 220, 3) + 20 * pattern[..., None] + rng.normal(0, 6, (*x.shape, 3))
    return Image.fromarray(cloth.clip(0, 255).astype(np.uint8))


def planned(planner: Planner) -> Way:
    def act(env: Any, first: Any, picture: Pixels, seed: int) -> Iterator[Any]:
        try:
            goal = planner.aim(first, picture)
        except ValueError:  # A picture in which nothing is found counts as a failure.
            return iter(())
        return planner.pursue(env, first, goal, seed)

    return act


def at_random(kind: type[RandomActor]) -> Way:
    def act(env: Any, first: Any, picture: Pixels, seed: int) -> Iterator[Any]:
        actor = kind(env.action_space, seed)
        return (env.step(actor.act(None)) for _ in range(STEPS))

    return act


def distances(way: Way, seed: int) -> np.ndarray:
    """(frames, blocks): each one's true distance from its goal, with the moved block's first."""
    with closing(make_env(TABLETOP, ENDLESS | {"max_episode_steps": STEPS})) as env:
        first, _ = env.reset(seed=seed)
        table: Any = env.unwrapped
        rng, start = np.random.default_rng([seed, 1]), table.scene.blocks
        block, goal = move_one(table.scene, rng)
        later = [table.scene.blocks for _ in way(env, first, restyle(goal, rng), seed)]
    return np.roll(abs(np.array([start, *later]) - goal.blocks), -block, 1)


def row(name: str, way: Way, seeds: range) -> list[str]:
    runs = [distances(way, seed) for seed in seeds]
    ends = np.array([run[-1] for run in runs])
    rates = (
        [run[:, 0].min() <= REACHED for run in runs],
        ends[:, 0] <= REACHED,
        ends.max(1) <= REACHED,
    )
    medians = np.median(ends[:, 0]), np.median([len(run) - 1 for run in runs])
    return [name, *(f"{share(rate):.2f}" for rate in rates), *(f"{m:.1f}" for m in medians)]


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.plan", description=__doc__)
    parser.add_argument("--world", default="tabletop")
    parser.add_argument("--episodes", type=COUNT, default=60)
    add_planner(parser)
    args = parser.parse_args()
    with closing(make_envs(IMAGINED, args.samples, {"world": args.world, **ENDLESS})) as envs:
        ways = {
            "Planned": planned(Planner(envs, Features(args.features), "pixels", args.seed)),
            "Random": at_random(RandomActor),
            "Smooth random": at_random(SmoothRandomActor),
        }
        seeds = range(args.seed, args.seed + args.episodes)
        rows = [row(name, way, seeds) for name, way in ways.items()]
    header = ["Actions", "Reached", "There at the end", "All four there", "Pixels left", "Steps"]
    note = (
        f"{args.episodes} unseen starts on the true tabletop, with 95% intervals. A block is there "
        f"within {REACHED} pixels, in at most {STEPS} steps. The last two columns are medians."
    )
    print(Table("Goals by correspondence", header, rows, note).markdown())


if __name__ == "__main__":
    main()
