"""The column flags that a refusal offers to paste."""

import collections
import shlex
from collections.abc import Mapping, Sequence

from tfgcnn.base.errors import arg
from tfgcnn.data.columns.profile import Profile, can_be_label, folded, is_id, usual_names
from tfgcnn.data.formats.table import Nested, ReadOptions

_VAGUE_NAMES = {"category", "tag", "topic"}  # As part of a longer name, they say little.


def best_guess(
    header: Sequence[str],
    rows: Sequence[Sequence[str]],
    options: ReadOptions,
    settled: Mapping[str, str] | None = None,
) -> str:
    """`settled` has the flags of the roles that are not in doubt.

    A wrong guess would be pasted and trained on, so there is none for a label that has rivals.
    """
    flags, rows = dict(settled or {}), rows[:200]
    names = [name.strip() for name in header]
    uses = collections.Counter(names)
    columns = {name if name and uses[name] == 1 else str(n + 1): n for n, name in enumerate(names)}
    free = {
        name: Profile(rows, number)
        for name, number in columns.items()
        if name not in flags.values() and not is_id(name)
    }
    texts = _texts({x: one for x, one in free.items() if not _is_nested(rows, columns[x])})
    for role in [role for role in options.roles if role != "label" and role not in flags]:
        if not texts:
            return ""
        flags[role] = texts.pop(0)
    if "label" in options.roles and "label" not in flags:
        label = _label({x: one for x, one in free.items() if x not in flags.values()}, options)
        if label:
            flags["label"] = label
    if flags == (settled or {}):
        return ""
    roles = [role for role in options.roles if role in flags]
    guess = " ".join(f"{arg(role + '_column')}={shlex.quote(flags[role])}" for role in roles)
    is_open = texts and "text" not in (settled or {}) and options.roles == ("text", "label")
    if is_open and texts[0] not in flags.values():
        guess += (
            f" (and {arg('pair_column')}={shlex.quote(texts[0])} if each row is a pair of texts)"
        )
    return guess


def _is_nested(rows: Sequence[Sequence[str]], column: int) -> bool:
    return any(isinstance(row[column], Nested) for row in rows if column < len(row))


def _texts(free: Mapping[str, Profile]) -> list[str]:
    """The likeliest column of texts; or two, in their order, if they could be a pair."""

    def kind(name: str) -> tuple[bool, bool, bool]:
        return free[name].wordy, free[name].filled, free[name].prose

    varied = [name for name, one in free.items() if one.keys and not (one.repeats or one.numeric)]
    found = sorted(varied, key=lambda name: (kind(name), free[name].length), reverse=True)[:2]
    are_alike = len(found) == 2 and free[found[1]].wordy and kind(found[0]) == kind(found[1])
    if are_alike and free[found[1]].length * 2 > free[found[0]].length:
        return [name for name in free if name in found]
    return found[:1]


def _label(free: Mapping[str, Profile], options: ReadOptions) -> str | None:
    def fits(one: Profile) -> bool:
        if options.target_type == "sequence":
            return one.wordy
        if options.target_type == "number":
            return one.numeric and not one.counts_rows
        return one.repeats and not one.constant

    possible = [name for name, one in free.items() if one.keys and can_be_label(name, one)]
    found = [name for name in possible if fits(free[name])]
    if not found and len(free) == 1:
        return next(iter(possible), None)
    usual = set(usual_names(options)["label"]) - _VAGUE_NAMES
    found = [name for name in found if usual.intersection(folded(name).split())] or found
    return found[0] if len(found) == 1 else None
