"""Noticing that a column of labels is meant to be read in another way."""

from tfgcnn.base.errors import arg
from tfgcnn.base.log import counted, listed
from tfgcnn.data.columns.numbers import plain_number
from tfgcnn.data.columns.profile import NUMBER
from tfgcnn.data.labels.targets import LABEL_SEPARATORS, listed_in
from tfgcnn.data.scanning import ScannedData

_MOST_NUMBERED_CLASSES = 20
_MARKS = "[](){}'\" " + LABEL_SEPARATORS
# Programs write these for no value, but each is also some data set's real label.
_PERHAPS_MISSING = ("null", "None", "NaN", "nan", "NA", "N/A", "#N/A", "---")


def other_target(data: ScannedData) -> str | None:
    """Says what to do, if each different cell of the data is unlikely to be a class."""
    if data.target_type != "label":
        return None
    labels = list(data.label_counts)
    numeric = all(map(NUMBER.fullmatch, labels))
    several = _joined(labels)
    fractions = [label for label in labels if numeric and plain_number(label) % 1]
    if fractions and len(labels) > _MOST_NUMBERED_CLASSES:
        problem = (
            f"the labels are numbers, such as {fractions[0]!r:.60}. Add {arg('target')}=number"
        )
        problem += f", or {arg('target')}=multi_label if commas join labels" if several else ""
    elif several and not numeric:
        problem = f"rows seem to have several labels, such as {several!r:.60}. "
        problem += f"Add {arg('target')}=multi_label"
    else:
        return None
    return f"{data.name}: {problem}; or {arg('target')}=label for {len(labels):,} classes."


def one_label(data: ScannedData) -> str | None:
    if data.target_type not in ("label", "soft") or len(data.classes) > 1:
        return None
    found = (
        f"only one label, {listed(list(map(repr, data.classes)))}" if data.classes else "no label"
    )
    if data.reject_label:
        found += f", besides the {arg('reject_label')}"
    return (
        f"{data.name} has {found}. A classifier needs two or more: add rows of another class, or "
        f"check {arg('label_column')}."
    )


def doubts(data: ScannedData) -> list[str]:
    """Warnings of labels that are read as they stand, but may be meant otherwise."""
    return list(filter(None, (doubt(data) for doubt in (_still_joined, _marked, _missing))))


def _marked(data: ScannedData) -> str | None:
    for label in data.label_counts:
        if (bare := label.strip(_MARKS)) != label and bare in data.label_counts:
            return (
                f"{data.name}: {label!r:.60} and {bare!r:.60} are read as two labels. "
                "If they are one, write it in one way."
            )
    return None


def _missing(data: ScannedData) -> str | None:
    for label in _PERHAPS_MISSING:
        if rows := data.label_counts.get(label):
            return (
                f"{data.name}: {label!r} is read as a label, in {counted(rows, 'row')}. "
                "If it means no label, empty those cells."
            )
    return None


def _still_joined(data: ScannedData) -> str | None:
    labels = list(data.label_counts) if data.several else []
    known = set(labels)
    for separator in f"{LABEL_SEPARATORS} #/+&":
        for label in labels:
            parts = [part.strip() for part in label.split(separator)]
            if len(parts) > 1 and known.issuperset(parts):
                return (
                    f"{data.name}: {label!r:.60} is read as one label. If it is several, join all "
                    f"labels in one way, and give {arg('label_separator')}={separator!r}."
                )
    return None


def _joined(labels: list[str]) -> str | None:
    """A label that is made of others. A path such as `sport|tennis` is not."""
    if lists := [label for label in labels if len(listed_in(label) or ()) > 1]:
        return lists[0]
    for separator in f"{LABEL_SEPARATORS}#":
        parts = {label: [part.strip() for part in label.split(separator)] for label in labels}
        joined = [label for label in labels if len(parts[label]) > 1]
        alone = {pieces[0] for pieces in parts.values() if len(pieces) == 1}
        made = [label for label in joined if alone.issuperset(parts[label])]
        every = {part for pieces in parts.values() for part in pieces}
        mixed = len(every) < len(labels) and len(set(map(len, parts.values()))) > 1
        mixed = mixed and separator in LABEL_SEPARATORS
        if joined and (len(made) * 2 >= len(joined) or mixed):
            return (made or joined)[0]
    return None
