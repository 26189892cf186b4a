"""A list of actions from a file that a user typed or saved."""

import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from worldsim.data.files import DataError, reading_download
from worldsim.data.readers.source import Array
from worldsim.data.tables import Row, as_number, check_size, read_rows
from worldsim_client.backend import Floats

_COUNTER = re.compile(
    r"|#|t|i|idx|index|unnamed: 0|(frame|step|time|timestamp|timestep)s?([\W_].*)?"
)
_ROLES = {
    "counter": _COUNTER,
    "reward": re.compile(r"rewards?"),
    "success": re.compile(r"(is_)?success"),
    "state": re.compile(r"(observation\W|obs\W)?(state|qpos|agent_pos).*"),
    "other": re.compile(r"episode.*|done|terminated|truncated|notes?|comments?"),
}
_GAP = re.compile(r"n/a|na|null|none|-|#.+")
_TRUTH = {"true": 1.0, "false": 0.0}
_REMEDY = "Keep one action on each line, under a header that names any other column"


def read_actions(path: Path, action_dim: int) -> Floats:
    """From .npy, or from text with one action a line, below any title or header."""
    actions = read_action_table(path, action_dim).get("action", np.empty(0))
    if actions.ndim == 1 and action_dim == 1:
        actions = actions[:, None]
    if not actions.size or actions.shape[1:] != (action_dim,) or not np.isfinite(actions).all():
        raise ValueError(f"{path} must hold rows of {action_dim} finite numbers, one action a row.")
    return actions.astype(np.float32)


def read_action_table(path: Path, action_dim: int | None = None) -> dict[str, Array]:
    """`action`; from a header also `action_names`, and any `state`, `reward` and `success`.

    A table with no numbers gives nothing.
    """
    if path.suffix.lower() == ".npy":
        check_size(path)
        with reading_download(path):
            actions = np.load(path, allow_pickle=False)
            return {"action": actions if actions.dtype.kind in "iu" else actions.astype(float)}
    header, rows = _split(read_rows(path))
    if not rows:
        return {}
    names = header or ["action"] * (action_dim or len(rows[0].cells))
    roles = [
        "other" if header and _is_words(rows, place) else role
        for place, role in enumerate(_roles(names))
    ]
    width = action_dim or roles.count("action")
    for row in rows:
        if any(row.cells[len(names) :]) or roles.count("action") != width or not width:
            raise row.fault(f"an action is {width or 'one or more'} numbers", _REMEDY)
    columns: dict[str, Array] = {}
    if header:
        columns["action_names"] = np.array(header)[np.array(roles) == "action"]
    for role in ("action", "state", "reward", "success"):
        if places := [place for place, its in enumerate(roles) if its == role]:
            columns[role] = _numbers(rows, places)
    _check_order(rows, [place for place, role in enumerate(roles) if role == "counter"])
    return columns


def _split(rows: list[Row]) -> tuple[list[str] | None, list[Row]]:
    """The header, if there is one, and the rows of numbers."""
    start = next((i for i, row in enumerate(rows) if _is_data(row)), len(rows))
    while start and not _is_heading(rows[start - 1]):
        start -= 1  # A first row with a slip in it must not be passed over.
    above, rows = rows[:start], rows[start:]
    if len(rows) > 1 and _is_numbering(rows[0], rows[1:]):
        return [cell and f"action {cell}" for cell in rows[0].cells], rows[1:]
    if not (above and rows):
        return None, rows
    width = len(rows[0].cells)
    is_split = all(re.fullmatch(r"-?\d+,\d+", ",".join(row.cells)) for row in rows)
    if is_split and re.fullmatch(r"\w+", ",".join(above[-1].cells)):
        raise rows[0].fault("its header names one column", "Write decimal points, not commas")
    # Of a title, a header and a row of units, the header names the most columns that we know.
    fitting = [
        [cell.casefold() for cell in row.cells]
        for row in reversed(above)
        if len(row.cells) >= width and all(row.cells[1:width]) and _is_heading(row)
        if all(_role(cell.casefold()) == "other" for cell in row.cells[width:])
    ]
    return max(fitting, key=lambda names: len(set(_roles(names))), default=None), rows


def _is_data(row: Row) -> bool:
    numbers = [as_number(cell) is not None for cell in row.cells if cell]
    return not _is_heading(row) and (numbers[0] or 2 * sum(numbers) > len(numbers))


def _is_heading(row: Row) -> bool:
    cells = [cell.casefold() for cell in row.cells if cell]
    if any(_COUNTER.fullmatch(cell) for cell in cells):
        return True
    return all(as_number(cell) is None for cell in cells) and not all(map(_GAP.fullmatch, cells))


def _is_words(rows: Sequence[Row], place: int) -> bool:
    """Whether a column holds only remarks."""
    cells = [cell for row in rows if (cell := row.cell(place).casefold())]
    is_value = (
        cell in _TRUTH or _GAP.fullmatch(cell) or re.search(r"\d|nan", cell) for cell in cells
    )
    return bool(cells) and not any(is_value)


def _is_numbering(first: Row, rest: Sequence[Row]) -> bool:
    """pandas heads unnamed columns 0, 1, 2, which would shift every action by one frame."""
    cells = first.cells[1:] if first.cells[0] == "" else first.cells
    if cells != [str(place) for place in range(len(cells))]:
        return False
    has_decimals = all(re.search("[.,e]", cell) for row in rest for cell in row.cells)
    if has_decimals and len(first.cells) < 3:
        raise first.fault("that may be a header or an action", "Name the columns, or write 0.0")
    return has_decimals or first.cells[0] == ""


def _role(name: str) -> str:
    return next((role for role, pattern in _ROLES.items() if pattern.fullmatch(name)), "action")


def _roles(names: Sequence[str]) -> list[str]:
    """An unknown column is part of the action, unless others are called so."""
    marked = [name != "actions" and name.startswith("action") for name in names]
    return [
        "other" if role == "action" and any(marked) and not is_marked else role
        for role, is_marked in zip(map(_role, names), marked, strict=True)
    ]


def _numbers(rows: Sequence[Row], places: Sequence[int]) -> Array:
    table = [[row.cell(place) for place in places] for row in rows]
    is_mixed = all(any(mark in cell for cells in table for cell in cells) for mark in ".,")
    values = []
    for row, cells in zip(rows, table, strict=True):
        values.append([_TRUTH.get(cell.casefold(), as_number(cell)) for cell in cells])
        for cell, value in zip(cells, values[-1], strict=True):
            if value is None:
                raise row.fault(
                    f"{cell!r} is not a number" if cell else "a number is missing", _REMEDY
                )
            if is_mixed and re.fullmatch(r"-?[1-9]\d{0,2}[.,]\d{3}", cell):
                raise row.fault(
                    f"{cell!r} is unclear where numbers have both points and commas",
                    "Use one decimal mark, and no thousands separator",
                )
    is_whole = all(re.fullmatch("[+-]?[0-9]{1,9}", cell) for cells in table for cell in cells)
    return np.array(values, int if is_whole else float)


def _check_order(rows: Sequence[Row], counters: Sequence[int]) -> None:
    for place in counters:
        counts = [as_number(row.cell(place)) for row in rows]
        for row, before, count in zip(rows[1:], counts, counts[1:], strict=False):
            if before is not None and count is not None and count < before:
                raise DataError(
                    f"Line {row.line} of {row.path} goes back from {before:g} to {count:g}. "
                    "Keep one episode in each table, sorted by time."
                )
