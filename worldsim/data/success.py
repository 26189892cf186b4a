"""`success.csv`: which episodes succeeded, as a user typed it."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import dropwhile
from pathlib import Path

from worldsim.data.episodes import Cameras, Dataset, Episode
from worldsim.data.tables import Row, as_number, read_rows

NAME = "success.csv"

_YES = "yes y true t success successful succeeded ok pass passed wahr vrai verdadero ✓ ✔ ✅"
_NO = "no n false f failure fail failed unsuccessful falsch faux falso ✗ ✘ ❌"
_WORDS = dict.fromkeys(_YES.split(), True) | dict.fromkeys(_NO.split(), False)
_UNKNOWN = ("", "?", "-", "n/a", "na", "nan", "none", "null")
# Earlier patterns win, so that `episode` is preferred to a spreadsheet's own `index`.
_EPISODE_HEADINGS = (
    r"(episode|ep|demo|video|clip|file)s?([ _-]?(index|idx|id|number|no|nr|name|#))?",
    r"name|id|index",
)
_SUCCESS_HEADINGS = (r"(is.|was.)?succe\w+( ?\(.*| flag)?", r"result|outcome|label|ok|passed")
_EXTENSION = re.compile(r"\.(mp4|m4v|mov|mkv|webm|avi|hdf5|h5|npz|parquet)$")
_FORM = "Write the header `episode,success`, and then lines like `3,yes`"


class FlaggedDataset(Dataset):
    """A dataset whose own success flags give way to the table's."""

    def __init__(self, dataset: Dataset, table: Path) -> None:
        self._dataset = dataset
        self.path, self.info, self.lengths = dataset.path, dataset.info, dataset.lengths
        self.missing, self.problems = dataset.missing, dataset.problems
        names = [dataset.name(index) for index in range(len(dataset))]
        self._flags = read_flags(table, [*names, *dataset.missing])
        if unflagged := sum(name not in self._flags for name in names):
            note = f"{table} gives no flag to {unflagged} of {len(names)} episodes."
            self.problems = [*dataset.problems, note]

    def name(self, index: int) -> str:
        return self._dataset.name(index)

    def episode(self, index: int, cameras: Cameras | None = None) -> Episode:
        episode = self._dataset.episode(index, cameras)
        success = self._flags.get(self.name(index), episode.success)
        return replace(
            episode, success=success, success_step=episode.success_step if success else None
        )


def read_flags(path: Path, names: Sequence[str]) -> dict[str, bool]:
    """The flag of each episode that the table lists, by its name among `names`."""
    rows, (episode_at, flag_at) = _body(read_rows(path))
    spellings = _spellings(names)
    flags: dict[str, bool] = {}
    for row in rows:
        flag = _flag(row.cell(flag_at))
        if flag is None:
            if row.cell(flag_at).casefold() in _UNKNOWN:
                continue
            raise row.fault(f"{row.cell(flag_at)!r} is not a flag", "Write yes or no")
        name = _episode(row, row.cell(episode_at), spellings, names)
        if flags.setdefault(name, flag) != flag:
            raise row.fault(f"an earlier line says otherwise of episode {name}", "Keep one")
    if not flags:
        raise ValueError(f"{path} flags no episode. {_FORM}.")
    return flags


def _body(rows: list[Row]) -> tuple[list[Row], tuple[int, int]]:
    """The rows below the header, and the columns of the episode and its flag."""
    for number, row in enumerate(rows):
        episode, flag = _column(row, _EPISODE_HEADINGS), _column(row, _SUCCESS_HEADINGS)
        if episode is not None and flag is not None:
            body = [other for other in rows[number + 1 :] if other.cells != row.cells]
            return body, (episode, flag)
    # A header that we do not know may mean the opposite, like `failed`, so it is refused.
    rows = list(dropwhile(lambda row: not any(row.cells[1:]), rows))
    for row in rows:
        if any(row.cells[2:]) or _column(row, _EPISODE_HEADINGS) is not None:
            raise row.fault("no header says which columns to read", _FORM)
    return rows, (0, 1)


def _column(row: Row, patterns: Sequence[str]) -> int | None:
    cells = [cell.casefold().strip(" ?:.*") for cell in row.cells]
    return next(
        (i for p in patterns for i, cell in enumerate(cells) if re.fullmatch(p, cell)), None
    )


def _flag(cell: str) -> bool | None:
    number = as_number(cell)
    return bool(number) if number in (0, 1) else _WORDS.get(cell.casefold().rstrip(".!\ufe0f"))


def _spellings(names: Sequence[str]) -> list[Mapping[str, list[str]]]:
    """Names by their whole path, by its last part, and by the last number in them."""
    tables: list[dict[str, list[str]]] = [defaultdict(list) for _ in range(3)]
    for name in names:
        for table, key in zip(tables, _keys(name), strict=True):
            table[key].append(name)
    return list(tables)


def _keys(name: str) -> tuple[str, str, str]:
    name = unicodedata.normalize("NFKC", name)  # As the table's text is.
    whole = _EXTENSION.sub("", name.casefold().replace("\\", "/"))
    last = whole.rpartition("/")[2]
    numbers = re.findall("[0-9]+", whole)
    return whole, last, numbers[-1].lstrip("0") or "0" if numbers else last


def _episode(
    row: Row, cell: str, spellings: Sequence[Mapping[str, list[str]]], names: Sequence[str]
) -> str:
    cell = re.sub(r"^([0-9]+)[.,]0+$", r"\1", cell)  # A spreadsheet's 3.0.
    # `ep 3` may mean `episode_003`, but `left_3` must never be taken for `right_3`.
    is_number = re.fullmatch(
        r"(?i)(.*[/\\])?(episode|ep|demo|#)?[ _-]?(?<!^-)[0-9]+(\.[a-z]\w+)?", cell
    )
    for table, key in zip(spellings[: 3 if is_number else 2], _keys(cell), strict=False):
        if len(found := table.get(key, [])) == 1:
            return found[0]
        if found:
            raise row.fault(f"both {found[0]} and {found[1]} fit it", "Write the whole name")
    raise row.fault(
        f"there is no episode {cell!r}", f"Use the dataset's own names, {names[0]} to {names[-1]}"
    )
