"""What a column's name and first values say about its role."""

import re
from collections.abc import Sequence

from tfgcnn.data.formats.table import ReadOptions
from tfgcnn.data.labels.names import label_key
from tfgcnn.inference.targets import SeveralLabels

# A role's own name is first, and beats the others.
NAMES = {
    "text": (
        *("text", "texts", "sentence", "review", "content", "body", "message", "comment", "tweet"),
        *("utterance", "query", "question", "document", "description", "phrase", "feedback"),
        *("review text", "comment text", "tweet text", "texte", "texto", "текст", "文本", "内容"),
    ),
    "label": (
        *("label", "labels", "class", "category", "target", "intent", "sentiment", "topic"),
        *("polarity", "tag", "метка", "标签", "类别"),
    ),
}
_OTHER_NAMES: dict[str, dict[str, tuple[str, ...]]] = {
    "number": {"label": ("label", "score", "value", "rating", "stars", "target")},
    SeveralLabels.name: {
        "label": (*NAMES["label"], "tags", "categories", "classes", "topics", "genres", "emotions")
    },
    "sequence": {
        "text": ("source", "src", "input", *NAMES["text"]),
        "label": ("target", "tgt", "output", "translation", "label"),
    },
}
PAIR_NAME = "text_pair"
# Unless a flag says so, these are no labels: columns of such names, or with only such values.
_NEVER_LABELS = ("split", "set", "fold", "lang", "language", "source")
_OF_A_MODEL = re.compile(r"\b(suggest(ed|ions?)|predict(ed|ions?)|preds?)\b")
_SPLITS = {
    "train",
    "training",
    "test",
    "testing",
    "val",
    "valid",
    "validation",
    "dev",
    "eval",
    "unassigned",
}
NUMBER = re.compile(r"\s*[+-]?(\d+([.,]\d*)?|[.,]\d+)([eE][+-]?\d+)?\s*", re.ASCII)
_UNSPACED = re.compile("[\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u9fff]")


def usual_names(options: ReadOptions) -> dict[str, tuple[str, ...]]:
    pair = {"pair": (folded(PAIR_NAME),)} if "pair" in options.roles else {}
    return {**NAMES, **_OTHER_NAMES.get(options.target_type, {}), **pair}


def folded(name: str) -> str:
    return " ".join(name.replace("_", " ").casefold().split())


def is_id(name: str) -> bool:
    return folded(name).rpartition(" ")[2] in ("id", "idx", "index")


def words_in(cell: str) -> float:
    """A script without spaces has about one word for every two characters."""
    return max(len(cell[:400].split()), len(_UNSPACED.findall(cell[:400])) / 2)


class Profile:
    """Of one column.

    Attributes:
        keys: its values that are not empty, as labels are compared.
        filled: most of its cells have a value.
        repeats: it has few, short values, as labels do.
        wordy: it has varied or long values of several words, as texts do.
        prose: it has few digits and marks, unlike dates, addresses and file names.
    """

    def __init__(self, rows: Sequence[Sequence[str]], column: int) -> None:
        values = [row[column][:400] for row in rows if column < len(row) and row[column].strip()]
        self.keys = list(map(label_key, values))
        size, distinct = len(values), len(set(self.keys))
        self.length = sum(map(len, values)) / max(size, 1)
        self.numeric = bool(values) and all(map(NUMBER.fullmatch, values))
        self.words = words = sum(map(words_in, values)) / max(size, 1)
        # A few sentences may be repeated, but labels of several words are repeated often.
        long = words >= (6 if distinct * 5 <= size else 3)
        self.filled = size > len(rows) / 2
        self.repeats = self.filled and distinct <= 0.67 * size and not long
        start = "".join(values[:50])
        lettered = sum(map(str.isalpha, start)) > len(start) / 3
        self.prose = sum(x.isalpha() or x.isspace() for x in start) > 0.8 * len(start)
        self.wordy = lettered and not self.repeats and words >= 1.5
        self.recurs = distinct < 0.9 * size
        self.constant = distinct == 1 < size
        steps = [str(number) for number in range(size + 1)]
        self.counts_rows = size > 2 and self.keys in (steps[:-1], steps[1:])


def can_be_label(name: str, profile: Profile) -> bool:
    """False for what only looks like labels: the rows' split or origin, or a model's answers."""
    is_split = profile.keys and _SPLITS.issuperset(profile.keys)
    return not (is_split or folded(name) in _NEVER_LABELS or _OF_A_MODEL.search(folded(name)))
