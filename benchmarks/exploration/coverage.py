"""How often each explorer pushes a block, and where."""

from argparse import Namespace
from itertools import chain

import numpy as np
from PIL import Image, ImageDraw

from benchmarks.exploration.watched import ACTORS, FRAMES, named, trace, visits
from benchmarks.table import Table
from worldsim.exploration.methods import BONUSES

METHODS = (*ACTORS, *BONUSES, "diayn", "go-explore", "thompson", "auto")
CELLS, SIDE, CAPTION, COLUMNS = 32, 96, 14, 7
FULL = 64  # So many visits make a cell as bright as it gets.


def _heat(places: list[complex]) -> np.ndarray:
    return (255 * np.sqrt(visits(places, CELLS) / FULL).clip(max=1)).astype(np.uint8)


def table(args: Namespace) -> Table:
    methods, rows = args.methods or METHODS, []
    step = SIDE + 4, 2 * SIDE + CAPTION + 8
    sheet = Image.new("RGB", (COLUMNS * step[0], -(-len(methods) // COLUMNS) * step[1]), "white")
    for number, name in enumerate(methods):
        runs = [trace(named(name), seed) for seed in args.seeds]
        shares = [run.pushing() for run in runs]
        by_seed, seconds = ", ".join(f"{s:.0%}" for s in shares), max(run.seconds for run in runs)
        rows.append([name, f"{np.mean(shares):.0%}", by_seed, f"{seconds:.0f}"])
        left, top = number % COLUMNS * step[0], number // COLUMNS * step[1]
        ImageDraw.Draw(sheet).text((left, top), name, "black")
        for row, places in enumerate([runs[0].pushers, list(chain(*runs[0].pushes))]):
            heat = Image.fromarray(_heat(places)).resize((SIDE, SIDE), Image.Resampling.NEAREST)
            sheet.paste(heat, (left, top + CAPTION + row * (SIDE + 2)))
    args.work.mkdir(parents=True, exist_ok=True)
    sheet.save(args.work / "coverage.png")
    header = ["Explorer", "Steps that move a block", "By seed", "Seconds of one core"]
    return Table(f"{FRAMES:,} frames of the tabletop", header, rows, "See coverage.png.")
