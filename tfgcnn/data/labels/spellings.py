"""Stopping where a file cannot tell whether its labels are meant as they are spelled."""

import collections
from collections.abc import Mapping

from tfgcnn.base.errors import UserError, arg
from tfgcnn.base.log import counted
from tfgcnn.data.labels.names import exact_key, label_key


def refuse_doubtful_spellings(name: str, counts: Mapping[str, int]) -> None:
    """Refuses two common spellings of a label, unless most other labels have several too."""
    labels: dict[str, collections.Counter[str]] = collections.defaultdict(collections.Counter)
    for spelling, rows in counts.items():
        labels[label_key(spelling)][exact_key(spelling)] += rows
    varied = [spellings for spellings in labels.values() if len(spellings) > 1]
    if (len(varied) - 1) * 2 > len(labels) - 1:
        return
    for spellings in varied:
        (first, first_rows), (second, second_rows) = spellings.most_common(2)
        if _is_many(second_rows, spellings.total()):
            raise UserError(
                f"{name}: it is not clear if {first!r:.60} ({counted(first_rows, 'row')}) and "
                f"{second!r:.60} ({counted(second_rows, 'row')}) are two labels or one.",
                f"Add {arg('exact_labels', True)} to keep every spelling, or "
                f"{arg('exact_labels', False)} to merge them.",
            )


def refuse_doubtful_nulls(name: str, nulls: int, counts: Mapping[str, int]) -> None:
    """Refuses enough rows labelled NULL to be a class beside those `counts`."""
    if counts and _is_many(nulls, sum(counts.values()) / len(counts)):
        raise UserError(
            f"{name}: it is not clear if 'NULL' ({counted(nulls, 'row')}) is a label or means "
            "that there is none.",
            f"Add {arg('exact_labels', True)} to keep it, or {arg('exact_labels', False)} to read "
            "it as none.",
        )


def _is_many(rows: int, of: float) -> bool:
    """Whether they are more than a few slips."""
    return rows >= 100 or (rows >= 5 and rows * 10 >= of)
