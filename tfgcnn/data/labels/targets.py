"""Reading a row's label cells as its target needs them."""

import ast
import contextlib
import dataclasses
import json
import re
import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple, TypeAlias

from tfgcnn.base.errors import UserError, arg
from tfgcnn.data.columns.choosing import Columns
from tfgcnn.data.columns.label_columns import SLACK, mark_in
from tfgcnn.data.columns.numbers import decimal_marks, is_doubtful, number_in, plain_number
from tfgcnn.data.columns.profile import NUMBER
from tfgcnn.data.formats.table import Nested, ReadOptions, as_cell
from tfgcnn.data.labels.names import FASTTEXT_PREFIX

# A label or a target text; an amount for each of some labels; or a number. "" is a missing one.
Label: TypeAlias = str | dict[str, float] | float

LABEL_SEPARATORS = "|;,"
LARGEST = 1e30  # Leaves float32 room for the spread.
_NUMPY_SCALAR = re.compile(r"np\.\w+\(((?:'[^']*'|[^()])*)\)")
_QUOTED = re.compile(r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*\"""")


class TableRow(NamedTuple):
    """A row of a table."""

    columns: Columns
    number: int
    cells: list[str]

    @property
    def cell(self) -> str:
        return self.columns.whole_label(self.cells)

    def fault(self, problem: str, advice: str) -> UserError:
        return UserError(f"{self.columns.source}, row {self.number}: {problem}", advice)


@dataclasses.dataclass(frozen=True)
class Targets:
    """How one source writes its labels.

    Attributes:
        habits: what was found out about that, for the run's other data to try first.
        note: the same for the user.
    """

    read: Callable[[TableRow], Label]
    habits: dict[str, str] = dataclasses.field(default_factory=dict)
    note: str = ""


def targets_of(options: ReadOptions, rows: Callable[[], Iterator[TableRow]]) -> Targets:
    """May read all the `rows` once, since a habit can show late in a file."""
    if options.several:
        return _several_labels(options, rows())
    if options.target_type == "number":
        return _numbers(options, rows())
    return Targets(_probabilities if options.target_type == "soft" else _single)


def listed_in(cell: str) -> list[str] | None:
    """The items of a flat list, tuple or set, as JSON, Python or NumPy prints one; or None."""
    cell = "[]" if cell.strip() == "set()" else cell.strip()
    brackets = cell[:1] + cell[-1:]
    if brackets not in ("[]", "()", "{}"):
        return None
    if brackets == "[]":
        with contextlib.suppress(ValueError, RecursionError):
            items = json.loads(cell)
            flat = not any(isinstance(item, list | dict) for item in items)
            return list(map(as_cell, items)) if flat else None
    inside = _NUMPY_SCALAR.sub(r"\1", cell[1:-1])
    if not _QUOTED.sub("", inside).replace(",", "").strip():
        items = [_literal(item) for item in _QUOTED.findall(inside)]
        return None if None in items else items
    bare = inside.replace(",", " ").split()
    if all(mark_in(item) is not None or NUMBER.fullmatch(item) for item in bare):
        return bare if brackets == "[]" or "," in inside else None
    # PostgreSQL writes an array as {a,"b c"}.
    if brackets == "{}" and not {"{", "}", ":"} & set(inside):
        return [item.strip().strip('"') for item in inside.split(",")]
    return inside.split(",") if brackets == "[]" and not {"[", "]"} & set(inside) else None


def _literal(text: str) -> Any:
    with contextlib.suppress(ValueError, SyntaxError, RecursionError), warnings.catch_warnings():
        warnings.simplefilter("ignore")
        return ast.literal_eval(text)


def _single(row: TableRow) -> str:
    return row.columns.value("label", row.number, row.cells)


def _by_label(row: TableRow) -> dict[str, str] | None:
    """Each label's value, if the row has a column for each or an object in one."""
    if row.columns.labels and not row.cell.strip():
        return dict(zip(row.columns.labels, row.columns.cells("label", row.cells), strict=True))
    cell = row.cell.strip()
    if not (cell.startswith("{") and cell.endswith("}")):
        return None
    try:
        found = json.loads(cell)
    except (ValueError, RecursionError):
        found = _literal(cell)
    return {as_cell(k): as_cell(v) for k, v in found.items()} if isinstance(found, dict) else None


def _by_position(items: Sequence[str]) -> dict[str, str]:
    return {str(number): item for number, item in enumerate(items)}


def _several_labels(options: ReadOptions, rows: Iterable[TableRow]) -> Targets:
    used, sizes, marks_only, repeats = set[str](), set[int](), True, False
    for row in rows:
        if _by_label(row) is None and (items := _any_items(row.cell)):
            if listed_in(row.cell) is None:
                used.update(mark for mark in LABEL_SEPARATORS if mark in row.cell)
            sizes.add(len(items))
            marks_only = marks_only and None not in map(mark_in, items)
            repeats = repeats or len(set(items)) < len(items)
    # [0, 0, 1] is a mark for each label, where [0, 1] could be the labels 0 and 1.
    if marks_only and len(sizes) == 1 and (repeats or "lists" in options.remembered):
        return Targets(
            lambda row: _marks(row, _by_label(row) or _by_position(_any_items(row.cell))),
            {"lists": "marks"},
            "Each list has a mark for each label; they are named from 0.",
        )
    separator = options.separator or options.remembered.get("separator")
    separator = separator or next((mark for mark in LABEL_SEPARATORS if mark in used), None)
    prefix = options.syntax.get("label_prefix", FASTTEXT_PREFIX)
    before_prefix = re.compile(rf"\s(?={re.escape(prefix)})")

    def read(row: TableRow) -> dict[str, float]:
        if (values := _by_label(row)) is not None:
            return _marks(row, values)
        if (items := listed_in(row.cell)) is None:
            if isinstance(row.cell, Nested):
                raise row.fault(f"the labels are {row.cell:.60}.", "Give a flat list of names.")
            items = _single(row).split(separator) if separator else [_single(row)]
            items = [part for item in items for part in before_prefix.split(item)]
        return {item.strip(): 1.0 for item in items if item.strip()}

    if options.separator and not sizes:
        return Targets(read, note=f"No cell has labels for {arg('label_separator')} to split.")
    if not separator:
        return Targets(read)
    note = "" if options.separator or separator not in used else f"Labels split at {separator!r}."
    return Targets(read, {"separator": separator}, note)


def _any_items(cell: str) -> list[str]:
    items = listed_in(cell)
    return re.findall(rf"[^{LABEL_SEPARATORS}\s]+", cell) if items is None else items


def _marks(row: TableRow, values: Mapping[str, str]) -> dict[str, float]:
    marks = {}
    for label, value in values.items():
        if (mark := mark_in(value)) is None:
            raise row.fault(
                f"{label!r:.60} is {value!r:.60}, not 0 or 1.",
                f"Change it, or name the labels' columns with {arg('label_column')}.",
            )
        marks[label] = mark
    return marks


def _probabilities(row: TableRow) -> Label:
    """A plain label has all of the probability."""
    values = _by_label(row)
    if values is None and (items := listed_in(row.cell)) and len(items) > 1:
        values = _by_position(items)
    if values is None:
        label = _single(row)
        if re.fullmatch(r"0?[.,]\d*[1-9][\d.,;| ]*", label.strip()):
            raise row.fault(
                f"{label!r:.60} is a probability with no label.",
                "Give a column for each label, an object or a [list]; or use "
                f"{arg('target')}=number.",
            )
        return {label: 1.0} if label.strip() else ""
    chances = {name: plain_number(value) for name, value in values.items() if value.strip()}
    for name, chance in chances.items():
        if not 0 <= chance <= 1 + 1e-6:
            raise row.fault(
                f"the probability of {name!r:.60} is {values[name]!r:.60}.",
                f"Give a number from 0 to 1, or name other columns with {arg('label_column')}.",
            )
    if chances and not 0 < (total := sum(chances.values())) <= 1 + SLACK:
        raise row.fault(
            f"its probabilities add up to {total:.4g}.",
            f"Make that 1, or use {arg('target')}=multi_label with a 0 or 1 for each label.",
        )
    return chances or ""


def number_of(row: TableRow, cell: str, marks: str) -> float:
    """`marks` are the column's decimal marks. What is not a number is NaN."""
    if not marks and is_doubtful(cell):
        digits = re.split("[.,]", cell.strip())
        raise row.fault(
            f"it is not clear if {cell!r} is {''.join(digits)} or {'.'.join(digits)}.",
            "Write the numbers with no grouping of thousands, or add a 0 after a fraction.",
        )
    return number_in(cell, marks)


def _numbers(options: ReadOptions, rows: Iterable[TableRow]) -> Targets:
    marks = decimal_marks(map(_single, rows), options.remembered.get("decimal", ""))

    def read(row: TableRow) -> Label:
        cell = _single(row)
        if not cell.strip():
            return ""
        value = number_of(row, cell, marks)
        if not abs(value) <= LARGEST:
            raise row.fault(
                f"{cell!r:.60} is not a number of at most {LARGEST:g}.",
                f"Change it, empty it to skip the row, or name another {arg('label_column')}.",
            )
        return value

    note = "A comma is read as the decimal mark." if "," in marks else ""
    return Targets(read, {"decimal": marks} if marks else {}, note)
