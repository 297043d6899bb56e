"""For a text that is no even table: finding the flag that would read it, to name in the refusal."""

import os
import re
import shlex

from tfgcnn.base.errors import arg
from tfgcnn.data.columns.profile import Profile

_MARK = re.compile(r"[^\w\s'\"]+|_{2,}")
_MOST_MARKS = 20
# A word that starts no sentence, such as DESC:manner, card_lost, SPAM or 1.
_CODE = re.compile(r"[^\W_]+([:_/.-][a-z]+)+|[A-Z]{2,}|[+-]?\d+")


def label_prefix(lines: list[str]) -> str | None:
    """What each line's first or last word starts with, if the rest of that word recurs."""
    for end in (0, -1):
        words = [line.split()[end] for line in lines]
        prefix = re.match(r".*[\W_]", os.path.commonprefix(words)[:40])  # noqa: RUF071
        is_ending = end and prefix and not any(map(str.isalpha, prefix[0]))  # As in "fine .@pos".
        if prefix and not is_ending and 1 < len(set(words)) <= 0.67 * len(words):
            return f"{arg('label_prefix')}={shlex.quote(prefix[0])}"
    return None


def delimiter(lines: list[str]) -> str | None:
    """A mark that splits each line evenly, and leaves a column of labels; or the first space."""
    if _starts_with_labels(lines):
        return f"{arg('delimiter')}=space"
    runs = list(dict.fromkeys(_MARK.findall(lines[0][:10_000])))
    marks = dict.fromkeys([*"".join(runs), *runs, *(run[1:] for run in runs if run[1:])])
    # In "fine .@pos", the full stop ends the sentence.
    for mark in sorted(marks, key=lambda mark: mark[0] in ".!?")[:_MOST_MARKS]:
        if len({line.count(mark) for line in lines}) == 1 and lines[0].count(mark) < 100:
            rows = [line.split(mark) for line in lines]
            columns = [Profile(rows, column) for column in range(len(rows[0]))]
            if all(one.keys for one in columns) and any(one.repeats for one in columns):
                return f"{arg('delimiter')}={shlex.quote(mark)}"
    return None


def _starts_with_labels(lines: list[str]) -> bool:
    if not all(re.match(r"\S+ ", line) for line in lines):
        return False
    first, second = ({line.split()[place] for line in lines} for place in (0, 1))
    if len(second) == 1 and all(map(_MARK.fullmatch, second)):
        return False  # As in "POS - fine".
    return 1 < len(first) <= len(lines) / 4 and all(map(_CODE.fullmatch, first))
