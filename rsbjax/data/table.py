"""A text file as a rectangle of numbers, with the words above it and beside it."""

import re
from array import array
from itertools import chain, islice, pairwise
from typing import NamedTuple, TextIO

import numpy as np

from rsbjax.data.cells import HEAD, Numbers, Row, is_name, is_number, is_numbering, rows

MOST_VALUES = 100_000_000
INDEX = re.compile(r"|index|idx|id|row|no\.?|unnamed: 0|(row|sample|pattern)[ _]?(id|no)?", re.I)
_MOST_ROWS = 5_000_000
_SUMMARY = re.compile(r"(grand )?total|sum|mean|average", re.IGNORECASE)


class Table(NamedTuple):
    """What is left once everything that is plainly not data has been set aside."""

    values: np.ndarray
    first: Row
    """The first row of `values`, as it is written."""
    names: list[str] | None
    """Of the columns of `values`."""
    labels: list[str] | None
    """Of its rows."""
    separator: str


def counts(values: np.ndarray, start: int) -> bool:
    """Whether they go up from `start` by ones."""
    return np.array_equal(values, start + np.arange(len(values)))


def _words(row: Row) -> bool:
    return all(is_name(cell) for cell in row.cells if cell)


def _preamble(head: list[Row]) -> int:
    """The number of rows that are titles, or headers made of words."""
    width, labelled = len(head[-1].cells), is_name(head[-1].cells[0])
    for i, row in enumerate(head[:-1]):
        lone = len(row.cells) == 1 < width and re.search(r"[^\W\d]{3}", row.cells[0])
        title = is_name(row.cells[0]) and len(row.cells) != width
        if not (_words(row) or lone or title and (not labelled or _words(head[i + 1]))):
            return i
    return len(head) - 1


def _numeric_header(top: Row, below: list[Row]) -> bool:
    """Whether the corner shows that a row of numbers is a header."""
    (corner, *names), side = top.cells, [row.cells[0] for row in below]
    if not names or not below or len(set(side)) < len(side) or is_number(corner):
        return False
    if not corner:
        return is_numbering(names) or is_numbering(side) or names[:HEAD][: len(side)] == side
    plain = is_name(corner) and is_number(side[0]) and len(names) > 1
    return (plain or bool(INDEX.fullmatch(corner))) and is_numbering(names)


def _header(head: list[Row], separator: str, header: bool | None) -> tuple[list[str] | None, int]:
    """A name for each column, if there are any, and the number of rows above the data."""
    start, width = _preamble(head), len(head[-1].cells)
    above = head[start - 1] if start else None
    short = above is not None and len(above.cells) == width - 1
    if above is None or len(above.cells) != width and not (short and width > 2):
        top, below = head[start], head[start + 1 :]
        side = [row.cells[0] for row in below]
        unnamed = len(top.cells) == width - 1 and is_numbering(top.cells) and is_numbering(side)
        if header or header is None and (unnamed or _numeric_header(top, below)):
            above, start = top, start + 1
            if header is None and not unnamed:  # Its corner is the name of an index.
                return ["", *top.cells[1:]], start
    if above is None:
        return None, 0
    names, side = above.cells, [row.cells[0] for row in head[start:]]
    words = " ".join(names).split()
    valued = len(words) == 2 and is_number(words[1]) and (start > 1 or not words[1].isdecimal())
    if width == 1 and valued and not header:
        raise ValueError(
            f"row {above.line}, {' '.join(words)!r}, may be a title or a value: start it with # if "
            "it is a title"
        )
    if len(names) == width:
        return names, start
    # R leaves out the corner. A lone word above "0,5" and "1,25" may be no such header.
    rowed = is_numbering(side) or all(map(is_name, side))
    if len(names) == width - 1 and rowed and (width > 2 or separator != ","):
        return ["", *names], start
    if len(names) == 1 or separator == " " and len(names) != width - 1:
        return None, start
    raise ValueError(
        f"row {above.line} has {len(names)} names for {width} columns of values: give each "
        "column both, or start the row with # if it is a title"
    )


def _labelled(names: list[str] | None, side: list[str]) -> bool:
    keys = len(set(side)) == len(side) and all(c.isdecimal() or not is_number(c) for c in side)
    if names and INDEX.fullmatch(names[0]) and (keys or not names[0]):
        return True
    return 2 * sum(map(is_name, side)) > len(side) and not any(map(is_number, side))


def read_table(file: TextIO, header: bool | None, index: bool | None, vector: bool) -> Table:
    """`header` and `index` say whether there is one; None leaves it to the evidence.

    `vector` says that a single column is to be expected.
    """
    separator, rest = rows(file, vector)
    head = list(islice(rest, HEAD))
    # A lone "" is a NaN among numbers, but above a header it is an empty row.
    gaps = {row.line for row, below in pairwise(head) if row.cells == ["nan"] and _words(below)}
    head = [row for row in head if row.line not in gaps]
    if all(map(_words, head)):
        raise ValueError(f"it holds no numbers{f' in its first {HEAD} rows' * (len(head) == HEAD)}")
    # The layout is judged against a row of the usual width, so a faulty one is named as such.
    widths = [len(row.cells) for row in head if not _words(row)]
    width = max(reversed(widths), key=widths.count)
    last = max(i for i, row in enumerate(head) if len(row.cells) == width and not _words(row))
    names, start = _header(head[: last + 1], separator, header)
    if start == len(head):
        raise ValueError("it holds no numbers below its header")
    if index is None:
        index = width > 1 and _labelled(names, [row.cells[0] for row in head[start:]])
    if index and width == 1:
        raise ValueError("it holds no numbers beside its index")

    skip, numbers, values, labels = int(index), Numbers(separator), array("d"), []
    for count, (line, cells) in enumerate(chain(head[start:], rest), 1):
        if count > _MOST_ROWS or count * (width - skip) > MOST_VALUES:
            raise ValueError(f"row {line} is beyond the limits for text: save it as .npy")
        if len(cells) > width:
            raise ValueError(f"row {line} has {len(cells)} cells, but others have {width}")
        values.extend(numbers(line, (cells + [""] * (width - len(cells)))[skip:], 1 + skip))
        labels.extend(cells[:skip])
    numbers.check()
    if labels and _SUMMARY.fullmatch(labels[-1]):
        raise ValueError(f"row {line}, {labels[-1]!r}, looks like a summary: delete or rename it")
    first = Row(head[start].line, head[start].cells[skip:])
    shaped = np.frombuffer(values).reshape(-1, width - skip)
    return Table(shaped, first, names and names[skip:], labels or None, separator)
