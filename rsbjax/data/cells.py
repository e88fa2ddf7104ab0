"""The cells of a text file, and the numbers that they spell."""

import csv
import math
import re
from collections import Counter
from collections.abc import Iterator
from itertools import chain, dropwhile, islice
from typing import NamedTuple, TextIO

MOST_CHARACTERS = 1_000_000_000
HEAD = 100
"""The rows that decide the separator and the header."""

_LONGEST_LINE = 5_000_000
_SEPARATORS = ";\t, "
_NUMBER = re.compile(r"[-+−]?(\d+([.,]\d*)?|[.,]\d+)([eE][-+−]?\d+)?")
_NO_NAME = re.compile(r"nan|na|n/a|null|none|missing|inf|infinity|true|false", re.IGNORECASE)
_THOUSANDS = re.compile(r"[-+−]?[1-9]\d{0,2}[.,]\d{3}")


class Row(NamedTuple):
    """Cells without the empty ones at the end, and their line of the file."""

    line: int
    cells: list[str]


def is_number(cell: str) -> bool:
    """With either decimal mark."""
    return bool(_NUMBER.fullmatch(cell))


def is_name(cell: str) -> bool:
    """Whether this is text, as opposed to a number, a mistyped one or a missing one."""
    return cell.lstrip("_([")[:1].isalpha() and not _NO_NAME.fullmatch(cell)


def is_numbering(cells: list[str]) -> bool:
    """Whether they count from 0 or 1, without decimals."""
    return any(cells == [str(start + i) for i in range(len(cells))] for start in (0, 1))


def _lines(file: TextIO) -> Iterator[tuple[int, str]]:
    total = 0
    for number, line in enumerate(iter(lambda: file.readline(_LONGEST_LINE + 1), ""), 1):
        total += len(line)
        if len(line) > _LONGEST_LINE or total > MOST_CHARACTERS:
            raise ValueError(f"row {number} is beyond the limits for text: save it as .npy")
        if line.strip() == '""':  # How pandas writes a NaN that is alone in its row.
            yield number, "nan"
        elif line.strip(' ;,"\t\r\n') and not re.match(r"\s*#(?![A-Z/0]+[!?]|N/A)", line):
            yield number, line


def _split(line: str, separator: str, strict: bool = True) -> list[str]:
    line = line.strip().replace("\t", " ") if separator == " " else line
    reader = csv.reader([line], delimiter=separator, skipinitialspace=True, strict=strict)
    cells = list(map(str.strip, next(reader)))
    while cells and not cells[-1]:
        cells.pop()
    return cells


def _vote(line: str) -> str | None:
    """The separator that has numbers after it."""
    for separator in ";\t,":
        if any(map(is_number, _split(line, separator, False)[1:])):
            return separator
    after = _split(line, " ", False)[1:4]
    return " " if after and all(map(is_number, after)) else None


def _decimal_column(head: list[str]) -> bool:
    """Whether lines such as 0,5 are one number each, on firm evidence."""
    lines = [line.strip() for line in head]
    body = list(dropwhile(is_name, lines))
    if not all(is_number(line) and "." not in line for line in body):
        return False
    if any(re.search(r",0\d", line) or "," not in line for line in body):
        return True
    named = len(lines) > len(body) > 1 and "," not in lines[-len(body) - 1]
    return named and not is_numbering([line.split(",")[0] for line in body])


def _separator(head: list[str], vector: bool) -> str:
    """The one that most lines show. The last line counts twice."""
    if vector and _decimal_column(head):
        return ";"
    votes = Counter(_vote(line[:2000]) for line in head + head[-1:])
    shown = [separator for separator in _SEPARATORS if 4 * votes[separator] >= len(head)]
    present = [separator for separator in _SEPARATORS if separator in head[-1]]
    return max(shown, key=votes.__getitem__) if shown else [*present, ";"][0]


def rows(file: TextIO, vector: bool) -> tuple[str, Iterator[Row]]:
    """The separator, and the rows that are neither empty nor comments."""
    lines = _lines(file)
    head = list(islice(lines, HEAD))
    if not head:
        raise ValueError("it holds no numbers")
    separator = _separator([line for _, line in head], vector)

    def split() -> Iterator[Row]:
        for number, line in chain(head, lines):
            try:
                cells = _split(line, separator)
            except csv.Error as error:
                raise ValueError(f"row {number} cannot be split into cells ({error})") from None
            if cells:
                yield Row(number, cells)

    return separator, split()


class Numbers:
    """Converts cells, and sees to it that a file's decimal mark has one meaning."""

    def __init__(self, separator: str) -> None:
        self._first: dict[str, tuple[int, str]] = {}
        self._doubtful = {",", "."} if separator == ";" else {","}

    def __call__(self, line: int, cells: list[str], column: int) -> list[float]:
        """The values of `cells`, of which the first is in this column of this line."""
        text = "\n".join(cells)
        try:
            values = list(map(float, text.replace(",", ".").replace("−", "-").split("\n")))
        except ValueError:
            values = [math.nan]
        if "_" in text or not all(map(math.isfinite, values)):
            raise ValueError(next(self._faults(line, cells, column)))
        for mark in ",.":
            if mark in text and (mark in self._doubtful or mark not in self._first):
                marked = [cell for cell in cells if mark in cell]
                self._first.setdefault(mark, (line, marked[0]))
                if not all(map(_THOUSANDS.fullmatch, marked)):
                    self._doubtful.discard(mark)
        return values

    @staticmethod
    def _faults(line: int, cells: list[str], column: int) -> Iterator[str]:
        for place, cell in enumerate(cells, column):
            plain = cell.replace(",", ".").replace("−", "-")
            if not (is_number(cell) and math.isfinite(float(plain))):
                fault = f"is {cell[:40]!r}, not a finite number" if cell else "is empty"
                yield f"row {line}, column {place} {fault}"

    def check(self) -> None:
        """Raise if a mark may have grouped thousands."""
        seen = [f"{cell} in row {line}" for line, cell in self._first.values()]
        if len(seen) > 1:
            raise ValueError(f"it has both {' and '.join(seen)}: use one decimal mark throughout")
        if self._doubtful & set(self._first):
            raise ValueError(
                f"{seen[0]} may have decimals or thousands: save it with commas between the "
                "cells, decimal points and no grouping"
            )
