"""A list of actions from a file that a user typed or saved."""

import csv
import re
from pathlib import Path

import numpy as np

from worldsim.storage import reading
from worldsim_client.backend import Floats

MAX_BYTES = 10_000_000


def read_actions(path: Path, action_dim: int) -> Floats:
    """From .npy, or from text with one action a line, below any title or header."""
    with reading(path):
        too_large = path.stat().st_size > MAX_BYTES
    if too_large:
        raise ValueError(f"{path} is over {MAX_BYTES // 10**6} MB. Give it fewer actions.")
    is_array = path.suffix.lower() == ".npy"
    with reading(path):
        content = np.load(path).astype(float) if is_array else path.read_text("utf-8-sig")
    actions = np.array(_parse(content, path, action_dim)) if isinstance(content, str) else content
    if not actions.size or actions.shape[1:] != (action_dim,) or not np.isfinite(actions).all():
        raise ValueError(f"{path} must hold rows of {action_dim} finite numbers, one action a row.")
    return actions.astype(np.float32)


def _parse(text: str, path: Path, action_dim: int) -> list[list[float]]:
    # Where semicolons or tabs part the columns, a comma in a number is a decimal point.
    separator = next((mark for mark in ";\t|" if re.search(rf'\d[" ]*[{mark}]', text)), ",")
    rows: list[list[float]] = []
    for number, line in enumerate(text.splitlines(), 1):
        line = line.partition("#")[0].replace("−", "-").translate(str.maketrans("", "", "[]"))
        cells = next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])
        words = [word for cell in cells for word in cell.replace(",", ".").split()]
        values = [_number(word) for word in words]
        is_heading = not rows and None in values and not _mostly_numbers(values)
        if not words or is_heading:
            continue
        if None in values or len(values) != action_dim:
            raise ValueError(
                f"Line {number} of {path} is {line.strip()[:60]!r}, but an action is {action_dim} "
                "numbers. Keep one action on each line, and no other column."
            )
        rows.append([value for value in values if value is not None])
    return rows


def _number(word: str) -> float | None:
    try:
        return float(word)
    except ValueError:
        return None


def _mostly_numbers(values: list[float | None]) -> bool:
    """A first row with a slip in it must not be passed over as a heading."""
    return values[0] is not None or 2 * values.count(None) <= len(values)
