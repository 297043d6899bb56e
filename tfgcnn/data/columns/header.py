"""Finding a grid's header, under any title, or finding that it has none."""

import collections
import re
import statistics
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from tfgcnn.base.errors import UserError, arg
from tfgcnn.base.log import counted, listed
from tfgcnn.data.columns.best_guess import best_guess
from tfgcnn.data.columns.profile import NAMES, NUMBER, Profile, folded, is_id, usual_names, words_in
from tfgcnn.data.formats.table import Cells, LeftOut, ReadOptions, Table, is_blank
from tfgcnn.data.labels.names import label_key

_MOST_TITLE_ROWS = 20
_ROLES = {name: role for role, names in NAMES.items() for name in names}
_PROSE = re.compile(r'[.!?。]\s*$|["\t;|\\]')


class TableLayout(NamedTuple):
    """`first` is the number of the header's row, or 0 if the grid has none."""

    header: list[str]
    first: int
    note: str = ""  # For the user, unless known names settled the header.

    @property
    def named(self) -> bool:
        return self.first > 0

    def fits(self, cells: list[str]) -> bool:
        """Empty columns at the right, as spreadsheets leave, may be there or not."""
        width = len(self.header)
        return len(cells) == width or is_blank(cells[width:] + self.header[len(cells) :])


def named_layout(sample: Sequence[Cells], options: ReadOptions) -> TableLayout | None:
    """Looks for a row with column names that are well known, typed or remembered."""
    usual = usual_names(options)
    asked = {
        role: {
            folded(name)
            for flag in (options.typed.get(role), options.remembered.get(role))
            for name in ([flag, *flag.split(",")] if flag else [])
            if not name.strip().isdecimal()
        }
        for role in usual
    }
    rows = [row for row in sample if not is_blank(row[1])]
    width, best, titles = usual_width(sample), None, True
    for place, (number, cells) in enumerate(rows[:_MOST_TITLE_ROWS]):
        names = [folded(cell[:200]) for cell in cells]
        roles = [role for role in usual if {*asked[role], *usual[role]}.intersection(names)]
        if len(roles) > 1 and (titles or all(map(_is_name, cells))) and not _is_data(rows[place:]):
            return TableLayout(cells, number)
        sure = any(name in (*asked[role], usual[role][0]) for role in roles for name in names)
        stands_out = roles and all(map(_is_name, cells)) and not _recurs(rows[place:])
        full = _filled(cells) > 1 or (place == 0 and width == 1)
        if (
            best is None
            and full
            and (sure or (titles and stands_out))
            and not _is_data(rows[place:])
        ):
            best = TableLayout(cells, number) if titles or len(cells) > len(rows[0][1]) else None
        titles = titles and _filled(cells) == 1
    first = rows[0][1] if rows else []
    has_id = len(first) == width > 1 and any(map(is_id, first)) and all(map(_is_name, first))
    return best or (TableLayout(first, rows[0][0]) if has_id and not _recurs(rows) else None)


def find_layout(name: str, sample: Sequence[Cells], options: ReadOptions) -> TableLayout:
    rows = [row for row in sample if not is_blank(row[1])]
    if not rows:
        raise UserError(
            f"{name} is empty.", "It needs a header, such as text,label, and some rows."
        )
    if layout := named_layout(sample, options):
        return _with_row_names(layout, rows)
    width, filled = usual_width(sample), [_filled(cells) for _, cells in rows]
    # A title has one cell, or else fewer than the rows have.
    fewest = min(2, max(filled)), statistics.mode(filled)
    tops = sorted({next(n for n, count in enumerate(filled) if count >= least) for least in fewest})
    doubt = None
    for top in [top for top in tops if top < _MOST_TITLE_ROWS]:
        number, cells = rows[top]
        verdict = _looks_like_header(cells, [cells for _, cells in rows[top + 1 :]])
        if verdict and (top == tops[-1] or (len(cells) == width and not cells[0].strip())):
            note = f"Row {number} is taken as the header, since it is unlike the others."
            return _with_row_names(TableLayout(cells, number, note), rows)
        doubt = doubt or (rows[top] if verdict is not False else None)
    layout = TableLayout([str(position + 1) for position in range(width)], 0, "It has no header.")
    if doubt is None:
        return layout
    number, cells = doubt
    shown = listed([repr(cell) for cell in cells], 30)
    if options.typed:
        advice = "If it is one, give the column flags names from it."
        return layout._replace(note=f"Row {number} is read as data: {shown}. {advice}")
    flags = " and ".join(f"{arg(role + '_column')}" for role in options.roles)
    under = [row for _, row in rows[1:]]
    by_name, by_place = (best_guess(names, under, options) for names in (cells, layout.header))
    raise UserError(
        f"{name}, row {number}: it is not clear if this is a header: {shown}.",
        f"If it is, use its names in {flags}. If not, use positions from 1."
        + (f" Try {by_name} for the first, or {by_place} for the second" if by_name else ""),
    )


def _with_row_names(layout: TableLayout, rows: Sequence[Cells]) -> TableLayout:
    """R numbers the rows in a first column that the header leaves out."""
    under = [cells for number, cells in rows if number > layout.first]
    if under and all(len(row) == len(layout.header) + 1 and row[0].isdecimal() for row in under):
        return layout._replace(header=["", *layout.header])
    return layout


def grid_table(
    name: str,
    kind: tuple[str, str | None],
    layout: TableLayout,
    sample: Sequence[Cells],
    grid: Callable[[], Iterator[Cells]],
    notes: Sequence[str] = (),
) -> Table:
    """Takes the rows under the header. `kind` is the format and the encoding."""
    width = len(layout.header)

    def body(rows: Iterator[Cells]) -> Iterator[Cells]:
        for number, cells in _in_one_order(rows, layout):
            # An empty line is no row, unless it is how a table of one column holds an empty cell.
            if number > layout.first and (width == 1 or len(cells) > 1 or not is_blank(cells)):
                yield number, cells if len(cells) == width else (cells + [""] * width)[:width]

    above = [number for number, cells in sample if number < layout.first and not is_blank(cells)]
    if above:
        notes = [
            *notes,
            f"Left out {counted(len(above), 'row')} above the header ({listed(above)}).",
        ]
    if layout.note:
        notes = [*notes, layout.note]
    first = [cells for _, cells in body(iter(sample))]
    return Table(
        name, *kind, layout.header, first, lambda: body(grid()), layout.named, notes=tuple(notes)
    )


def _in_one_order(rows: Iterator[Cells], layout: TableLayout) -> Iterator[Cells]:
    """Files that were joined end to end each have a header, and perhaps another order."""
    width = len(layout.header)
    if not layout.named or width == 1:
        yield from rows
        return
    names = list(map(folded, layout.header))
    known = {*names, *_ROLES}
    order = same = list(range(width))
    for number, cells in rows:
        is_full = number > layout.first and len(cells) >= width
        starts_alike = is_full and folded(cells[0][:200]) in known
        if starts_alike and (places := _places(names, list(map(folded, cells[:width])))):
            order = same if places == same else places
            reason = "with the header again" + ", in another order" * (order is not same)
            yield number, [LeftOut(reason, name) for name in layout.header]
        else:
            yield number, [cells[n] for n in order] if is_full and order is not same else cells


def _places(names: list[str], again: list[str]) -> list[int] | None:
    """Where each of the names is in a row, if that has them all, or their usual synonyms."""
    if again == names:
        return list(range(len(names)))
    for one, other in (names, again), [[_ROLES.get(x, x) for x in row] for row in (names, again)]:
        places = {name: place for place, name in enumerate(other)}
        if len(places) == len(one) and set(places) == set(one):
            return [places[name] for name in one]
    return None


def usual_width(sample: Sequence[Cells]) -> int:
    widths = collections.Counter(len(cells) for _, cells in sample if not is_blank(cells))
    return max(widths, key=widths.__getitem__, default=1)


def _looks_like_header(first: list[str], rest: list[list[str]]) -> bool | None:
    """Judges a row by how it differs from those under it. None means that it cannot be told."""
    if len(first) > 1 and list(filter(None, first)) == [str(n) for n in range(_filled(first))]:
        return True  # As pandas names columns that have no names.
    columns = [(label_key(cell), Profile(rest, number)) for number, cell in enumerate(first)]
    columns = [(key, profile) for key, profile in columns if key]
    if any(profile.repeats and key in profile.keys for key, profile in columns):
        return False
    names = all(map(_is_name, first))
    under_numbers = any(
        profile.numeric and len(profile.keys) > 2 and not NUMBER.fullmatch(key)
        for key, profile in columns
    )
    labels = [profile.keys for _, profile in columns if profile.repeats]
    singles = [list(collections.Counter(keys).values()).count(1) for keys in labels]
    # Where nearly every other label is repeated, one that is not stands out.
    alone = any(count * 20 <= len(rest) for count in singles)
    if not names:
        return None if under_numbers or (alone and len(rest) >= 8) else False
    unlike_the_rest = sum(all(map(_is_name, cells)) for cells in rest) * 4 < len(rest)
    if len(first) == 1:
        return None if unlike_the_rest else False
    return True if under_numbers or (unlike_the_rest and alone) else None


def _is_data(rows: Sequence[Cells]) -> bool:
    """Whether known names in the first row are there as a text or a label."""
    names = {folded(cell) for cell in rows[0][1]}
    numbered = "text" in names and names - {"text"} == set(map(str, range(len(names) - 1)))
    return not (names >= {"text", "label"} or (numbered and len(names) > 2)) and _recurs(rows)


def _recurs(rows: Sequence[Cells]) -> bool:
    """Whether one of the first row's cells is a common value of its column."""
    first, rest = rows[0][1], [cells for _, cells in rows[1:] if cells != rows[0][1]]
    return len(first) > 1 and any(
        cell.strip()
        and any(cells[number : number + 1] == [cell] for cells in rest)
        and Profile(rest, number).repeats
        for number, cell in enumerate(first)
    )


def _is_name(cell: str) -> bool:
    plain = not (NUMBER.fullmatch(cell) or _PROSE.search(cell))
    lettered = any(map(str.isalpha, cell)) or not cell.strip() or cell.strip() == "#"
    return plain and lettered and len(cell) <= 40 and words_in(cell) <= 3


def _filled(cells: list[str]) -> int:
    return sum(1 for cell in cells if cell.strip())
