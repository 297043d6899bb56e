"""Finding the text and label columns: by flag, by what the run remembers, by name or by content."""

import collections
import functools
import itertools
from collections.abc import Sequence

from tfgcnn.base.errors import UserError, arg
from tfgcnn.base.log import listed
from tfgcnn.data.columns.best_guess import best_guess
from tfgcnn.data.columns.label_columns import (
    fields_of,
    has_joined_labels,
    marked_columns,
    number_columns,
    probability_columns,
)
from tfgcnn.data.columns.profile import PAIR_NAME, Profile, can_be_label, folded, is_id, usual_names
from tfgcnn.data.formats.table import LeftOut, Nested, ReadOptions, Table, is_by_label
from tfgcnn.data.input import limits

_UNTYPED_FORMATS = ("csv", "tsv", "xlsx", "xls", "ods")  # They have no null of their own.
_NULLS = frozenset(("\\N", "NULL", "[NULL]", "(null)", "<null>", "<NA>"))


class Columns:
    """The columns of one table that have a role.

    Attributes:
        flags: for each role, the value of its flag that would choose the same.
        labels: their names, if each label has a column of its own.
        left_out: the names of other columns that look like those.
    """

    def __init__(self, table: Table, options: ReadOptions) -> None:
        self._table, self._options, self._names = table, options, usual_names(options)
        self.source = table.name
        self._chosen: dict[str, list[int]] = {}
        self._object: str | None = None  # The name of the one whose fields are the labels.
        ways = (
            self._asked,
            self._by_target_type,
            self._usual_name,
            self._other_name,
            self._by_content,
        )
        roles = (*options.roles, *options.extra_roles)
        for way in ways:
            for role in roles:
                if role not in self._chosen and (found := way(role)):
                    self._chosen[role] = found
        for role in options.roles:
            if role not in self._chosen:
                raise self._fault(f"it is not clear which column has the {self._noun(role)}s", role)
        label = self._chosen.get("label", [])
        if len(label) > 1 and not is_by_label(options):
            raise self._fault(
                f"{arg('label_column')} names several columns, as only "
                f"{arg('target')}=multi_label and soft may",
                "label",
            )
        if len(self._chosen.get("weight", ())) > 1:
            raise self._fault(f"{arg('weight_column')} names several columns", "weight")
        for one, other in itertools.combinations(roles, 2):
            both = set(self._chosen[one]) & set(self._chosen[other])
            # The pairs that share a text, such as a question, may be a group.
            if both and not (other == "group" and one in ("text", "pair")):
                raise UserError(
                    f"{table.name}: column {table.header[min(both)]!r} would be both the "
                    f"{self._noun(one)} and the {self._noun(other)}.",
                    f"Name two columns with {arg(one + '_column')} and {arg(other + '_column')}.",
                )
        self.flags = {role: self._flag(self._chosen[role]) for role in roles}
        marked = marked_columns(table, label) if options.several else []
        lone = marked and table.named and folded(table.header[label[0]]) not in self._names["label"]
        self.labels = self._label_names(label) if len(label) > 1 or self._object or lone else []
        self._whole = [] if self.labels else label
        if self._object:
            self.flags["label"] = self._object
            self._whole = find_columns(table.header, table.name, self._object) or []
        self.left_out = []
        if self.labels and options.several and "label" not in options.typed:
            self.left_out = [table.header[n] for n in marked_columns(table, self._free())]

    def header(self, first: "Columns") -> list[str]:
        """Names under which a copy of the table is read alike, whatever its format was.

        A column with a role is named as in the `first` table, so that the two can be joined.
        """
        table, usual = self._table, {"text": "text", "pair": PAIR_NAME, "label": "label"}
        names = [name if table.named else f"column {name}" for name in table.header]
        wanted = {x: name for x, name in usual.items() if x in table.given or not table.named}
        if first is not self:
            theirs = first.header(first)
            wanted |= {x: theirs[own[0]] for x, own in first._chosen.items() if len(own) == 1}
        for role, name in wanted.items():
            if len(chosen := self._chosen.get(role, [])) == 1:
                names = [f"input_{other}" if other == name else other for other in names]
                names[chosen[0]] = name
        return names

    def whole_label(self, cells: list[str]) -> str:
        """The one cell with a row's labels. Beside an object's fields, it may be there or not."""
        return cells[self._whole[0]] if self._whole else ""

    def left_out_as(self, cells: list[str]) -> LeftOut | None:
        """The cell that says why the row is not to be learnt from, if one does."""
        for column in (self._whole or self._chosen["label"])[0], self._chosen["text"][0]:
            if isinstance(cell := cells[column], LeftOut):
                return cell
        if self._table.awaits_labels and not "".join(self.cells("label", cells)).strip():
            return LeftOut("with no label")
        return None

    def without_nulls(self, cells: list[str]) -> list[str]:
        """Empties the cells in use that a database wrote for no value."""
        if _NULLS.isdisjoint(cells) or self._table.format not in _UNTYPED_FORMATS:
            return cells
        used = {column for columns in self._chosen.values() for column in columns}
        if self._options.exact_labels:
            used.difference_update(self._whole)
        return ["" if cell in _NULLS and n in used else cell for n, cell in enumerate(cells)]

    def places(self, role: str) -> list[int]:
        return self._chosen[role]

    def cells(self, role: str, cells: list[str]) -> list[str]:
        return [cells[column] for column in self._chosen[role]]

    def value(self, role: str, number: int, cells: list[str]) -> str:
        """Several columns are joined by a space, without those that are blank."""
        parts = [self.whole_label(cells)] if role == "label" else self.cells(role, cells)
        parts = [part.only if isinstance(part, Nested) else part for part in parts]
        for part in parts:
            if isinstance(part, Nested):
                several = (role, self._options.target_type) == ("label", "label")
                raise UserError(
                    f"{self._table.name}, row {number}: the {self._noun(role)} is {part:.60}, not "
                    "a single value.",
                    f"Change it, or choose another column with {arg(role + '_column')}."
                    + (
                        f" For several labels a text, use {arg('target')}=multi_label."
                        if several
                        else ""
                    ),
                )
            if len(part) > limits.FIELD_CHARACTERS:
                raise UserError(
                    f"{self._table.name}, row {number}: the {self._noun(role)} has over "
                    f"{limits.FIELD_CHARACTERS:,} characters.",
                    "Cut or split it.",
                )
        return parts[0] if len(parts) == 1 else " ".join(filter(str.strip, parts))

    def _asked(self, role: str) -> list[int] | None:
        table = self._table
        if typed := self._options.typed.get(role):
            if found := self._named(role, typed):
                return found
            raise self._fault(f"there is no column {typed!r}", role)
        remembered = self._options.remembered.get(role, "")
        if "pair" in self._options.roles and role != "label" and not self._options.typed:
            # With only one of the two names, the texts could change places.
            both = (self._options.remembered.get(side, "") for side in ("text", "pair"))
            remembered *= all(find_columns(table.header, table.name, name) for name in both)
        # A position means nothing in a file of another layout.
        by_name = not any(part.isdecimal() for part in remembered.split(","))
        if remembered and (by_name or not table.named) and len(table.header) > 1:
            found = self._named(role, remembered)
            if found and not self._is_meant(found[0]):
                return None
            if found and (by_name or role != "text" or not self._profiles[found[0]].repeats):
                return found
            parts = [find_columns(table.header, table.name, name) for name in remembered.split(",")]
            if by_name and any(parts):
                raise self._fault(f"the run joined {remembered!r}, and not all are here", role)
        return self._named(role, table.given[role]) if role in table.given else None

    def _named(self, role: str, name: str) -> list[int] | None:
        header = self._table.header
        if role == "label" and is_by_label(self._options) and (found := fields_of(header, name)):
            self._object = name
            return found
        return find_columns(header, self._table.name, name)

    def _by_target_type(self, role: str) -> list[int] | None:
        """The columns whose values are what the target needs, whatever else is named as a label."""
        target_type, free = self._options.target_type, self._free()
        if role != "label" or target_type in ("label", "sequence", "none"):
            return None
        table, names = self._table, self._names[role]
        if target_type == "number":
            found = number_columns(table, free)
            named = [n for n in found if folded(table.header[n]) in names]
            return named if len(named) == 1 else None
        for name in ("probabilities",) * (target_type == "soft") + names[:2]:
            if (found_by_name := self._named(role, name)) and (
                self._object or name == "probabilities"
            ):
                return found_by_name
        if not table.named:
            return None
        if target_type == "soft":
            return probability_columns(table, free)
        marked = marked_columns(table, free)
        rivals = [n for n in set(free) - set(marked) if has_joined_labels(table, n, names)]
        return marked if len(marked) > 1 and not rivals else None

    def _usual_name(self, role: str) -> list[int] | None:
        found = find_columns(self._table.header, self._table.name, self._names[role][0])
        return found if found and self._is_meant(found[0]) else None

    def _is_meant(self, column: int) -> bool:
        """A column named `source` may only say where the `text` came from."""
        names = list(map(folded, self._table.header))
        return not (
            names[column] == "source" and "text" in names and self._profiles[column].repeats
        )

    def _other_name(self, role: str) -> list[int] | None:
        found = [n for n in self._free() if folded(self._table.header[n]) in self._names[role]]
        found = list(filter(self._is_meant, found))
        if len(found) != 1:
            return None
        # A name such as `question` does not outweigh a longer or fuller text in another column.
        profile = self._profiles[found[0]]
        rivals = (self._profiles[number] for number in self._free())
        outweighed = role == "text" and any(
            one.wordy and (one.length > profile.length or (one.filled and not profile.filled))
            for one in rivals
        )
        return None if outweighed and self._options.target_type != "sequence" else found

    def _by_content(self, role: str) -> list[int] | None:
        if len(self._table.header) == 1 and role == "text" and self._free():
            return [0]
        if not self._table.sample:  # A pipe has shown only its names.
            found = [n for n in self._free() if not is_id(self._table.header[n])]
            return found if len(found) == 1 and role == "text" else None
        profiles = {n: self._profiles[n] for n in self._free()}
        # An index column has no name, or counts the rows.
        useful = {n: one for n, one in profiles.items() if one.keys and not one.counts_rows}
        missing = [other for other in self._options.roles if other not in self._chosen]
        roles = self._options.roles
        if roles == ("text", "pair") or (
            self._options.target_type == "sequence" and "label" in roles
        ):
            # Two texts, in their order.
            return list(useful)[:1] if len(useful) == len(missing) else None
        if role == "pair":
            return None
        if role == "text":
            found = _texts_among(useful, len(self._table.sample))
        elif self._table.named and not self._options.remembered.get(role, "0").isdecimal():
            return None  # Without the run's own column, the file is likelier to have no labels.
        else:
            header = self._table.header
            useful = {n: one for n, one in useful.items() if can_be_label(header[n], one)}
            if self._options.target_type == "number":
                found = number_columns(self._table, list(useful))
            else:
                found = _labels_among(useful, len(self._table.sample), "text" in self._chosen)
        return found if len(found) == 1 else None

    def _free(self) -> list[int]:
        taken = {number for numbers in self._chosen.values() for number in numbers}
        return [number for number in range(len(self._table.header)) if number not in taken]

    @functools.cached_property
    def _profiles(self) -> list[Profile]:
        return [Profile(self._table.sample, number) for number in range(len(self._table.header))]

    def _flag(self, columns: list[int]) -> str:
        names = [name.strip() for name in self._table.header]
        uses = collections.Counter(names)
        return ",".join(
            names[n]
            if names[n] and uses[names[n]] == 1 and not (columns[1:] and "," in names[n])
            else str(n + 1)
            for n in columns
        )

    def _label_names(self, columns: list[int]) -> list[str]:
        start = len(self._object) + 1 if self._object else 0
        names = [self._table.header[column][start:].strip() for column in columns]
        if "" in names or len(set(names)) < len(names):
            raise self._fault("the labels' columns need names, each its own", "label")
        return names

    def _noun(self, role: str) -> str:
        if self._options.target_type == "sequence" and role in self._names:
            return self._names[role][0]
        return "second text" if role == "pair" else role

    def _fault(self, problem: str, role: str) -> UserError:
        table = self._table
        shown = [repr(name) for name in table.header]
        if not table.named and table.sample:
            shown = [f"{n} ({cell!r:.30})" for n, cell in enumerate(table.sample[0], 1)]
        if role == "pair" and len(table.header) == 1:
            return UserError(
                f"{table.name} has one text in each row, but pairs are needed.",
                "Put a tab between a pair's texts, or give a table with a column for each.",
            )
        several = role == "label" and is_by_label(self._options)
        settled = {other: self._flag(x) for other, x in self._chosen.items() if other != role}
        guess = role in self._options.roles and best_guess(
            table.header, table.sample, self._options, settled
        )
        return UserError(
            f"{table.name}: {problem}.",
            f"Its columns are {listed(shown, 30)}. Give {arg(role + '_column')} a name, or a "
            "position from 1"
            + ("; or a,b,c for a column a label." if several else ".")
            + (f" Try {guess}" if guess else ""),
        )


def _texts_among(profiles: dict[int, Profile], rows: int) -> list[int]:
    """In a few rows, a label of two words could pass for a text, and a text of one for a label."""
    enough = rows >= 10
    if wordy := [number for number, one in profiles.items() if one.wordy]:
        return wordy if enough or all(profiles[number].words >= 2.5 for number in wordy) else []
    varied = [number for number, one in profiles.items() if not (one.numeric or one.repeats)]
    return varied if enough else []


def _labels_among(profiles: dict[int, Profile], rows: int, text_is_known: bool) -> list[int]:
    """Any column with values that recur is a rival, though it be half empty or have many."""
    plain = {number: one for number, one in profiles.items() if not one.wordy}
    # In the first rows of a long file that is sorted by label, the label is constant.
    recurring = [n for n, one in plain.items() if one.recurs and not (one.constant and rows < 30)]
    if any(plain[number].repeats for number in recurring):
        return recurring
    return list(plain) if text_is_known else []


def find_columns(header: Sequence[str], source: str, wanted: str) -> list[int] | None:
    """Takes a name, a position from 1, or several of them joined by commas."""

    places = collections.defaultdict(list)
    for place, cell in enumerate(header):
        places["as written", cell].append(place)
        places["folded", folded(cell)].append(place)

    def one(name: str) -> int | None:
        # Case and spaces count only to break a tie.
        for found in places["as written", name], places["folded", folded(name)]:
            if len(found) > 1 and name.strip():
                raise UserError(
                    f"{source} has {len(found)} columns named {name!r}.",
                    "Rename all but one, or give the column's position.",
                )
            if found and name.strip():
                return found[0]
        is_position = name.strip().isdecimal() and 1 <= int(name[:99]) <= len(header)
        return int(name) - 1 if is_position else None

    if (whole := one(wanted)) is not None:
        return [whole]
    parts = [number for name in wanted.split(",") if (number := one(name)) is not None]
    return parts if len(parts) == wanted.count(",") + 1 else None
