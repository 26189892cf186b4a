"""The rows of a table that a user typed, or saved from a spreadsheet or a script."""

import csv
import io
import re
import unicodedata
from dataclasses import dataclass
from pathlib import Path

from worldsim.data.files import DataError, reading_download

MAX_BYTES = 10_000_000

_TYPOGRAPHY = str.maketrans("−–“”", '--""', "[]\ufeff\u200b\x1a")
# A spreadsheet's #DIV/0!, a column called # and an episode #3 are not comments.
_COMMENT = re.compile(r"^[ \t]*#(?![,;\t\d]|[A-Z/0]+[!?]|N/A).*|^sep=.$", re.M)
_REMARK = re.compile(r"[ \t]#[ \t]")
# NumPy writes its header as a comment, and a column of times must not pass for an action.
_NUMPY_HEADER = re.compile(r"\A# (?=(t|time|timestamp|step|frame|index|episode)[,;\t ])")


@dataclass(frozen=True)
class Row:
    path: Path
    line: int
    cells: list[str]

    def cell(self, column: int) -> str:
        return self.cells[column] if column < len(self.cells) else ""

    def fault(self, cause: str, remedy: str) -> DataError:
        shown = ", ".join(self.cells)[:60]
        return DataError(f"Line {self.line} of {self.path} is {shown!r}, but {cause}. {remedy}.")


def check_size(path: Path) -> None:
    with reading_download(path):
        if path.stat().st_size > MAX_BYTES:
            raise DataError(f"{path} is over {MAX_BYTES // 10**6} MB. Give it fewer rows.")


def read_rows(path: Path) -> list[Row]:
    """Without comments, empty rows and empty columns. Titles and headers are rows too."""
    check_size(path)
    with reading_download(path):
        text = path.read_text("utf-8-sig", errors="replace")
        if "\0" in text:
            raise DataError(f"{path} is not UTF-8 text. Save it as CSV UTF-8.")
        text = unicodedata.normalize("NFKC", text).translate(_TYPOGRAPHY)
        text = _COMMENT.sub("", _NUMPY_HEADER.sub("", text))
        text = "\n".join(map(_without_remark, text.split("\n")))
        separator = _separator(text)
        if separator == " ":
            text = text.replace("\t", " ")
        reader = csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True)
        lines = [(reader.line_num, [cell.strip().strip("'") for cell in cells]) for cells in reader]
    used = {column for _, cells in lines for column, cell in enumerate(cells) if cell}
    if len(used) * len(lines) > 2 * MAX_BYTES:  # Its rows would be padded out to that.
        raise DataError(f"{path} has {len(used)} columns, and most rows far fewer. Save it as CSV.")
    return [
        Row(path, line, [cell for column, cell in enumerate(cells) if column in used])
        for line, cells in lines
        if any(cells)
    ]


def as_number(cell: str) -> float | None:
    """The columns are already apart, so a comma is a decimal point."""
    try:
        return float(cell.replace(",", "."))
    except ValueError:
        return None


def _without_remark(line: str) -> str:
    """One inside quotes is part of its cell."""
    remark = _REMARK.search(line, line.rfind('"') + 1)
    return line[: remark.start()] if remark else line


def _separator(text: str) -> str:
    """The mark that parts most lines. Commas come last, since they may be decimal points."""
    lines = [line for line in re.sub(r'"[^"]*"', "x", text).splitlines() if line.strip()]
    lines = lines[len(lines) // 2 :]  # Titles are free text.
    for mark in ";\t|,":
        parted = sum(mark in (line.strip() if mark == "\t" else line) for line in lines)
        if mark == "\t" and any(re.search(r",\t|\t,", line) for line in lines):
            continue  # Tabs that only line up the columns.
        if 2 * parted > len(lines):
            return mark
    return "," if any("," in line for line in lines) else " "
