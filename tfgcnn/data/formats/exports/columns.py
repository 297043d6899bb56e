"""What the readers of exports share: giving a table other columns, and counting votes."""

import collections
import dataclasses
import json
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from typing import Any

from tfgcnn.base.errors import UserError, arg
from tfgcnn.base.log import listed
from tfgcnn.data.formats.table import Cells, LeftOut, Table, with_cells

Fields = dict[str, str]  # A row's cells, by column.
UNANSWERED = LeftOut("with no annotation, or only cancelled ones")
TIED = LeftOut("whose annotators are evenly split")
_MERGED = LeftOut("whose answer is merged into an earlier row with the same text")


def rewritten(
    table: Table,
    header: list[str],
    rewrite: Callable[[Fields], Mapping[str, str]],
    note: str,
    **given: str,
) -> Table:
    """The table with this `header`. `rewrite` gives a row's new and changed cells."""

    def changed(cells: list[str]) -> list[str]:
        fields = dict(zip(table.header, cells, strict=True))
        fields.update(rewrite(fields))
        return [fields.get(name, "") for name in header]

    notes = (*table.notes, note) if note else table.notes
    return dataclasses.replace(with_cells(table, header, changed), given=given, notes=notes)


def merged_by_task(
    table: Table,
    task_of: Callable[[Fields], Hashable | None],
    columns: Sequence[str],
    merge: Callable[[list[Fields]], Mapping[str, str]],
) -> Table:
    """For a table with a row for each answer. A task's first row gets what its answers come to.

    `merge` is given those `columns` of each of a task's rows, and returns the changed cells. The
    later rows are left out by the same cells. A row whose task is None stands alone.
    """

    def fields_of(cells: list[str]) -> Fields:
        return dict(zip(table.header, cells, strict=True))

    def rows() -> Iterator[Cells]:
        answers = collections.defaultdict(list)
        for _, cells in table.rows():
            if (task := task_of(fields := fields_of(cells))) is not None:
                answers[task].append({name: fields[name] for name in columns})
        for number, cells in table.rows():
            if (task := task_of(fields := fields_of(cells))) is None:
                fields.update(merge([fields]))
            elif task in answers:
                fields.update(merge(answers.pop(task)))
            else:
                fields.update(dict.fromkeys(merge([fields]), _MERGED))
            yield number, [fields[name] for name in table.header]

    return dataclasses.replace(table, rows=rows)


def commonest(answers: Iterable[str]) -> str:
    """The annotators' vote. An answer that is left out has no say."""
    answers = list(answers)
    votes = collections.Counter(x for x in answers if not isinstance(x, LeftOut)).most_common(2)
    if len(votes) == 2 and votes[0][1] == votes[1][1]:
        return TIED
    return votes[0][0] if votes else next(iter(answers), UNANSWERED)


def unclear_label(table: Table, columns: Sequence[str]) -> UserError:
    return UserError(
        f"{table.name}: it is not clear which column has the labels: "
        f"{listed(list(map(repr, columns)), 30)}.",
        f"Name one with {arg('label_column')}.",
    )


def with_column(table: Table, name: str) -> list[str]:
    return table.header if name in table.header else [*table.header, name]


def parsed(cell: str) -> Any:
    """A cell's JSON, or None."""
    try:
        return json.loads(cell)
    except (ValueError, RecursionError):
        return None


def objects(value: Any) -> list[dict[str, Any]]:
    return [item for item in value if isinstance(item, dict)] if isinstance(value, list) else []
