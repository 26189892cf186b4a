"""Instructions: each task can be said in many ways."""

from collections.abc import Sequence

import numpy as np

from worldsim.tabletop.shapes import BLOCKS
from worldsim.tabletop.tasks import Task

VERBS = ("push", "move", "slide")
TEMPLATES = {
    "block_to_block": (
        "{verb} {block} to {other}",
        "{verb} {block} next to {other}",
        "{verb} {block} close to {other}",
        "put {block} near {other}",
    ),
    "block_to_place": ("{verb} {block} to the {place}", "put {block} at the {place}"),
    "block_by_offset": ("{verb} {block} {amount} {heading}", "{verb} {block} {heading} {amount}"),
    "block_beside_block": ("{verb} {block} {side} {other}", "put {block} {side} {other}"),
    "separate": (
        "separate {block} from {other}",
        "{verb} {block} away from {other}",
        "{verb} {block} apart from {other}",
    ),
    "point": ("point at {block}", "point to {block}", "move your arm to {block}"),
}


def _axes(direction: complex, vertical: tuple[str, str]) -> list[str]:
    words = [("", vertical[1], vertical[0])[int(direction.imag)]]
    words.append(("", "right", "left")[int(direction.real)])
    return [word for word in words if word]


def _places(direction: complex) -> Sequence[str]:
    if not direction:
        return ("center", "middle of the table")
    name = " ".join(_axes(direction, ("top", "bottom")))
    if direction.real and direction.imag:
        return (f"{name} corner", f"{name} of the table")
    return (f"{name} side", f"{name} of the table")


def _sides(direction: complex) -> Sequence[str]:
    name = " ".join(_axes(direction, ("top", "bottom")))
    relative = " and ".join(_axes(direction, ("above", "below")))
    return (f"to the {name} of", f"{relative} of" if direction.real else relative)


def describe(task: Task, rng: np.random.Generator) -> str:
    def pick(choices: Sequence[str]) -> str:
        return choices[int(rng.integers(len(choices)))]

    def name(index: int) -> str:
        colour, shape = BLOCKS[index].colour, BLOCKS[index].shape
        return "the " + pick((f"{colour} {shape}", f"{colour} {shape}", f"{colour} block", shape))

    text = pick(TEMPLATES[task.family]).format(
        verb=pick(VERBS),
        block=name(task.block),
        other=name(task.other),
        place=pick(_places(task.direction)),
        side=pick(_sides(task.direction)),
        heading=" and ".join(_axes(task.direction, ("up", "down"))),
        amount=pick(("slightly", "a bit")) if task.slightly else "",
    )
    return " ".join(text.split())
