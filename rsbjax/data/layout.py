"""Whether a first row or column that counts 0, 1, 2, ... is data, for each kind of table."""

import re

import numpy as np

from rsbjax.data.table import INDEX, Table, counts

_TARGET = re.compile(r"labels?|targets?|class|outcome|y", re.IGNORECASE)
# A count this long is no accident.
_LONG = 5


def _top_counts(table: Table, header: bool | None, start: int) -> bool:
    """Programs write their headers without decimals."""
    undecided = header is None and table.names is None and len(table.values) > 1
    return (
        undecided and all(map(str.isdecimal, table.first.cells)) and counts(table.values[0], start)
    )


def _side_counts(table: Table, index: bool | None, values: np.ndarray) -> bool:
    undecided = index is None and table.labels is None and min(values.shape) > 1
    return undecided and (counts(values[:, 0], 0) or counts(values[:, 0], 1))


def _fractional(values: np.ndarray) -> bool:
    return all(np.any(row % 1) for row in values[:100])


def _doubtful_top(table: Table) -> ValueError:
    shown = ", ".join(table.first.cells[:3]) + ", ..." * (len(table.first.cells) > 3)
    return ValueError(
        f"row {table.first.line} ({shown}) may be a header or data: delete it if it is a header, "
        "or else put a row of names above it (in Python, pass header=True or False)"
    )


def _doubtful_side() -> ValueError:
    return ValueError(
        "column 1 counts the rows, so it may be an index or data: head it 'index' if it is one, "
        "or else save the data as .npy (in Python, pass index=True or False)"
    )


def patterns(table: Table, header: bool | None, index: bool | None) -> np.ndarray:
    """Any shape is possible, so only the values can tell."""
    values, names = table.values, table.names or []
    for name in names:
        target = _TARGET.fullmatch(name) and not (name in "yY" and {"x", "X"} & set(names))
        if target or name and INDEX.fullmatch(name) and index is not False:
            raise ValueError(
                f"the column {name!r} may not be an input: delete it, or rename it if it is one"
            )
    width, below = values.shape[1], values[1:]
    if _top_counts(table, header, 0):
        outside = below.max() < width - 1 and (width >= 2 * _LONG or below.max() <= 1)
        if width < 3 or not (outside or _fractional(below)):
            raise _doubtful_top(table)
        values = below
    elif _top_counts(table, header, 1) and (
        width >= _LONG or width > 2 and (_fractional(below) or below.max() <= 1)
    ):
        raise _doubtful_top(table)
    if _side_counts(table, index, values) and (len(values) > 2 or _fractional(values)):
        raise _doubtful_side()
    return values


def covariance(table: Table, header: bool | None, index: bool | None) -> np.ndarray:
    """A row or a column that counts is no part of it, if it is square without."""
    values, names, labels = table.values, table.names, table.labels
    if names and labels and names != labels and sorted(names) == sorted(labels):
        raise ValueError("its rows and columns are labelled in different orders: sort them alike")
    excess = len(values) - values.shape[1]
    if excess == 1 and (_top_counts(table, header, 0) or _top_counts(table, header, 1)):
        return values[1:]
    if excess == -1 and _side_counts(table, index, values):
        return values[:, 1:]
    return values


def eigenvalues(table: Table, header: bool | None, index: bool | None) -> np.ndarray:
    """A row or a column that counts is dropped, unless it is short enough to be eigenvalues."""
    values, (height, width) = table.values, table.values.shape
    if width == 2 and table.separator == "," and not table.names and not table.labels:
        whole = not np.any(values % 1) and all(map(str.isdecimal, table.first.cells))
        if whole and index is None:
            raise ValueError(
                f"{','.join(table.first.cells)} in row {table.first.line} may be one number or "
                "two: write the eigenvalues with decimal points"
            )
    if width == 1 and _top_counts(table, header, 0):
        raise _doubtful_top(table)
    if height == 2 and width > 1 and any(_top_counts(table, header, start) for start in (0, 1)):
        if width < (_LONG if values[0, 0] else 3):
            raise _doubtful_top(table)
        return values[1:]
    if width == 2 and _side_counts(table, index, values):
        if height < _LONG:
            raise _doubtful_side()
        return values[:, 1:]
    return values
