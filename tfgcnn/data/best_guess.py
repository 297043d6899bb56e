"""The column flags that a refusal offers to paste."""

import shlex
from collections.abc import Mapping, Sequence

from tfgcnn.data.profile import Profile, folded, is_id, usual_names
from tfgcnn.data.table import ReadOptions


def best_guess(
    header: Sequence[str],
    rows: Sequence[Sequence[str]],
    options: ReadOptions,
    settled: Mapping[str, str] | None = None,
) -> str:
    """`settled` has the flags of the roles that are not in doubt. Gives "" if nothing fits."""
    flags, usual = dict(settled or {}), usual_names(options)
    free = {
        name.strip() if name.strip() else str(number + 1): Profile(rows[:200], number)
        for number, name in enumerate(header)
        if name.strip() not in flags.values() and not is_id(name)
    }
    by_length = sorted(free, key=lambda name: (not free[name].wordy, -free[name].length))
    texts = [name for name in by_length[:2] if free[name].wordy] or by_length[:1]
    is_pair = len(texts) == 2 and free[texts[1]].length * 2 > free[texts[0]].length
    texts = [name for name in free if name in texts] if is_pair else texts[:1]
    for role in [role for role in options.roles if role != "label" and role not in flags]:
        flags[role] = texts.pop(0) if texts else ""

    def rank(name: str) -> tuple[bool, ...]:
        one, is_named = free[name], not set(folded(name).split()).isdisjoint(usual["label"])
        if options.target_type == "sequence":
            return (one.wordy,)
        fits = one.numeric if options.target_type == "number" else one.repeats
        return fits, not one.constant, is_named

    if "label" in options.roles and "label" not in flags:
        flags["label"] = max((x for x in free if x not in flags.values()), key=rank, default="")
    if not all(flags.values()):
        return ""
    guess = " ".join(f"--{role}_column={shlex.quote(flags[role])}" for role in options.roles)
    is_open = texts and "text" not in (settled or {}) and options.roles == ("text", "label")
    if is_open and texts[0] not in flags.values():
        guess += f" (and --pair_column={shlex.quote(texts[0])} if each row is a pair of texts)"
    return guess
